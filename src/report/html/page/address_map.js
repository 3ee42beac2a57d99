// The address map of one binary. Its coordinates are offsets in the concatenated executable ranges,
// which omit the space between them and, unlike 64-bit addresses, fit a number.
import { readPayload } from "./report.js";
import { formatHex, formatSectionAddress } from "./text.js";
/** @import { Finding, ReportFile } from "./report.js" */

/**
 * @typedef {object} LaneData Parallel columns, sorted by start.
 * @property {number[]} start_deltas
 * @property {number[]} sizes
 * @property {(string | null)[]} labels
 * @property {(string | null)[]} sections With `offsets`, where the entry is encoded.
 * @property {number[]} offsets
 *
 * @typedef {{model_address: string, address: string, address_section: string | null, size: number}} RegionData
 * @typedef {"symbols" | "units" | "aranges" | "lines" | "fdes"} TableId
 * @typedef {{regions: RegionData[], has_symtab: boolean} & Record<TableId | "sections" | "functions", LaneData>} MapData
 *
 * @typedef {{start: number, end: number}} Interval
 * @typedef {Interval & {label: string | null, section?: string | null, offset?: number, finding?: Finding}} MapEntry
 * @typedef {Interval & {modelAddress: bigint, address: bigint, section: string | null}} Region
 *
 * @typedef {object} Lane
 * @property {TableId | "sections" | "findings"} id
 * @property {string} title
 * @property {MapEntry[]} entries By start.
 * @property {Interval[]} gaps Code of functions that no entry covers.
 * @property {Interval[]} overlaps
 * @property {boolean} isOptional The file lacks the table, or is stripped, so a gap is no defect of the table.
 */

/** @type {[TableId, string][]} */
const TABLE_TITLES = [
  ["symbols", "Symbols"], ["units", "Units"], ["aranges", "Aranges"], ["lines", "Lines"], ["fdes", "FDEs"],
];

/**
 * @param {LaneData} data
 * @returns {MapEntry[]}
 */
function decodeEntries(data) {
  let start = 0;
  return data.start_deltas.map((delta, index) => {
    start += delta;
    const end = start + data.sizes[index];
    return { start, end, label: data.labels[index], section: data.sections[index], offset: data.offsets[index] };
  });
}

/** @param {Interval[]} intervals By start. */
function mergeIntervals(intervals) {
  /** @type {Interval[]} */
  const merged = [];
  for (const { start, end } of intervals) {
    const last = merged.at(-1);
    if (last && start <= last.end) last.end = Math.max(last.end, end);
    else if (start < end) merged.push({ start, end });
  }
  return merged;
}

/**
 * @param {Interval[]} functions Disjoint, by start.
 * @param {Interval[]} entries By start.
 */
function findGaps(functions, entries) {
  const covered = mergeIntervals(entries);
  /** @type {Interval[]} */
  const gaps = [];
  let index = 0;
  for (const { start, end } of functions) {
    for (let position = start; position < end;) {
      while (index < covered.length && covered[index].end <= position) index++;
      const next = covered[index] ?? { start: end, end };
      if (next.start > position) gaps.push({ start: position, end: Math.min(next.start, end) });
      position = next.end;
    }
  }
  return gaps;
}

/**
 * Entries of different sections do not conflict, nor do equal ranges: a linker merges identical functions.
 * @param {MapEntry[]} entries By start.
 */
function findOverlaps(entries) {
  /** @type {Map<MapEntry["section"], MapEntry>} */
  const furthestBySection = new Map();
  /** @type {Interval[]} */
  const overlaps = [];
  for (const entry of entries) {
    const furthest = furthestBySection.get(entry.section);
    if (furthest && entry.start < furthest.end && (entry.start !== furthest.start || entry.end !== furthest.end)) {
      overlaps.push({ start: entry.start, end: Math.min(entry.end, furthest.end) });
    }
    if (!furthest || entry.end > furthest.end) furthestBySection.set(entry.section, entry);
  }
  return mergeIntervals(overlaps);
}

/**
 * @param {Lane["id"]} id
 * @param {string} title
 * @param {MapEntry[]} entries
 * @returns {Lane}
 */
function createPlainLane(id, title, entries) {
  return { id, title, entries, gaps: [], overlaps: [], isOptional: true };
}

/**
 * The last item for which `isAtOrBelow` holds, by binary search.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => boolean} isAtOrBelow Holds for a prefix of `items`.
 * @returns {Item | undefined}
 */
function searchLast(items, isAtOrBelow) {
  let low = 0;
  for (let high = items.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (isAtOrBelow(items[middle])) low = middle + 1;
    else high = middle;
  }
  return items[low - 1];
}

/**
 * An empty interval contains its start.
 * @param {Interval} interval
 * @param {number} offset
 */
export function containsOffset({ start, end }, offset) {
  return start === offset || (start < offset && offset < end);
}

export class AddressMap {
  size = 0;
  findingLane = createPlainLane("findings", "Findings", []);

  /** @param {MapData} data */
  constructor(data) {
    /** @type {Region[]} */
    this.regions = data.regions.map((region) => ({
      start: this.size,
      end: (this.size += region.size),
      modelAddress: BigInt(region.model_address),
      address: BigInt(region.address),
      section: region.address_section,
    }));
    const functions = decodeEntries(data.functions);
    /** @type {Lane[]} */
    this.tableLanes = TABLE_TITLES.map(([id, title]) => {
      const entries = decodeEntries(data[id]);
      const isOptional = id === "symbols" ? !data.has_symtab : id !== "fdes" && entries.length === 0;
      const gaps = entries.length > 0 ? findGaps(functions, entries) : functions;
      return { id, title, entries, gaps, overlaps: findOverlaps(entries), isOptional };
    });
    const sectionLane = createPlainLane("sections", "Sections", decodeEntries(data.sections));
    this.lanes = [sectionLane, this.findingLane, ...this.tableLanes];
  }

  /** @param {Finding[]} findings */
  setFindings(findings) {
    this.findingLane.entries = findings
      .map((finding) => this.locateFinding(finding))
      .filter((entry) => entry !== undefined)
      .sort((first, second) => first.start - second.start);
  }

  /**
   * @param {Finding} finding
   * @returns {MapEntry | undefined} Undefined if `finding` is not about executable memory.
   */
  locateFinding(finding) {
    if (!finding.address) return undefined;
    const address = BigInt(finding.model_address ?? finding.address);
    const region = searchLast(this.regions, ({ modelAddress }) => modelAddress <= address);
    if (!region) return undefined;
    const start = region.start + Number(address - region.modelAddress);
    const end = Math.min(start + (finding.size ?? 1), region.end);
    return start < region.end ? { start, end, label: finding.rule, finding } : undefined;
  }

  /**
   * @param {string} query An address such as "0x1139" or ".text+0x19", or all or a part of a symbol's name.
   * @returns {Interval | undefined}
   */
  resolveQuery(query) {
    const symbols = this.tableLanes[0].entries;
    const exactMatch = symbols.find(({ label }) => label === query);
    if (exactMatch) return exactMatch;
    const [, section, digits] = /^(?:(.+)\+)?(?:0x)?([0-9a-f]+)$/i.exec(query) ?? [];
    for (const region of digits ? this.regions : []) {
      const start = region.start + Number(BigInt(`0x${digits}`) - region.address);
      if (containsOffset(region, start) && (!section || section === region.section)) return { start, end: start + 1 };
    }
    return symbols.find(({ label }) => label?.toLowerCase().includes(query.toLowerCase()));
  }

  /** @param {number} offset */
  getRegion(offset) {
    return searchLast(this.regions, ({ start }) => start <= offset) ?? this.regions[0];
  }

  /**
   * The address as nm prints it.
   * @param {number} offset
   * @param {Region} region
   */
  formatAddress(offset, region = this.getRegion(offset)) {
    return formatSectionAddress(region.section, formatHex(region.address + BigInt(offset - region.start)));
  }

  /** @param {Interval} interval */
  formatInterval({ start, end }) {
    return `${this.formatAddress(start)}..${this.formatAddress(end, this.getRegion(Math.max(start, end - 1)))}`;
  }
}

/**
 * @param {ReportFile} file
 * @returns {Promise<AddressMap | undefined>} Undefined if `file` has no code.
 */
export async function loadAddressMap(file) {
  const element = document.getElementById(`map-data-${file.index}`);
  return element ? new AddressMap(/** @type {MapData} */ (await readPayload(element))) : undefined;
}
