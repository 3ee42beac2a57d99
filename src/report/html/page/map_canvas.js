// Draws the lanes of an address map.
import { SEVERITY_SYMBOLS, createElement } from "./dom.js";
import { SEVERITIES } from "./report.js";
import { escapeUnprintable, formatHex, getBaseName } from "./text.js";
/** @import { AddressMap, Interval, Lane, MapEntry } from "./address_map.js" */

/** In CSS pixels. style.css uses the same heights for the titles of the lanes. */
export const AXIS_HEIGHT = 32;
export const LANE_HEIGHT = 32;
const LANE_PADDING = 4;
const BOX_HEIGHT = LANE_HEIGHT - 2 * LANE_PADDING;
/** A gap or an overlap stays visible at any zoom. */
const MIN_DEFECT_WIDTH = 3;
const MAX_MERGED_WIDTH = 5;
const MIN_LABELLED_WIDTH = 36;
const MIN_TICK_DISTANCE = 150;
const MARKER_WIDTH = 14;

const COLOR_NAMES = /** @type {const} */ ([
  "text", "muted", "border", "surface", "inset", "accent", "entry", "entry-alternate", "error", "warning", "note",
]);

/** @param {MapEntry} entry */
export function formatEntryPosition({ section, offset }) {
  return section ? `${section}+${formatHex(offset ?? 0)}` : "";
}

export class MapCanvas {
  element = createElement("canvas");
  #context = /** @type {CanvasRenderingContext2D} */ (this.element.getContext("2d"));
  #colors = /** @type {Record<(typeof COLOR_NAMES)[number], string>} */ ({});
  #width = 0;
  #map;

  /** @param {AddressMap} map */
  constructor(map) {
    this.#map = map;
    /** @type {Interval} The visible offsets, which may be fractional. */
    this.viewport = { start: 0, end: map.size };
    this.element.style.height = `${AXIS_HEIGHT + map.lanes.length * LANE_HEIGHT}px`;
  }

  get bytesPerPixel() {
    return (this.viewport.end - this.viewport.start) / (this.#width || 1);
  }

  /**
   * @param {Interval | undefined} selection
   * @param {number} selectedLaneIndex
   */
  draw(selection, selectedLaneIndex) {
    const context = this.#context;
    this.#width = this.element.clientWidth;
    this.element.width = Math.round(this.#width * devicePixelRatio);
    this.element.height = Math.round(this.element.clientHeight * devicePixelRatio);
    for (const name of COLOR_NAMES) {
      // Only a real property resolves light-dark().
      this.element.style.color = `var(--${name})`;
      this.#colors[name] = getComputedStyle(this.element).color;
    }
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `11px ${getComputedStyle(this.element).fontFamily}`;
    context.textBaseline = "middle";
    this.#drawAxis();
    this.#map.lanes.forEach((lane, index) => {
      context.save();
      context.translate(0, AXIS_HEIGHT + index * LANE_HEIGHT + LANE_PADDING);
      if (lane.id === "findings") this.#drawFindings(lane);
      else this.#drawTable(lane);
      context.restore();
    });
    if (selection) this.#drawSelection(selection, selectedLaneIndex);
  }

  /** @param {number} offset */
  #getX(offset) {
    return Math.floor(Math.min(Math.max((offset - this.viewport.start) / this.bytesPerPixel, -10), this.#width + 10));
  }

  /**
   * Calls `drawBox` for the visible intervals. Narrow ones that touch on the screen become one box, without an item.
   * @template {Interval} Item
   * @param {Item[]} intervals By start.
   * @param {number} minWidth
   * @param {(x: number, width: number, item?: Item, index?: number) => void} drawBox
   */
  #forEachBox(intervals, minWidth, drawBox) {
    const { start, end } = this.viewport;
    let runStart = 0;
    let runEnd = -Infinity;
    for (let index = 0; index < intervals.length && intervals[index].start < end; index++) {
      const interval = intervals[index];
      if (interval.end < start) continue;
      const x = this.#getX(interval.start);
      const width = this.#getX(interval.end) - x;
      if (width > MAX_MERGED_WIDTH) {
        drawBox(x, width, interval, index);
        continue;
      }
      if (x > runEnd) {
        if (runEnd > runStart) drawBox(runStart, runEnd - runStart);
        runStart = x;
      }
      runEnd = Math.max(runEnd, x + Math.max(width, minWidth));
    }
    if (runEnd > runStart) drawBox(runStart, runEnd - runStart);
  }

  #drawAxis() {
    const context = this.#context;
    const { start, end } = this.viewport;
    context.fillStyle = this.#colors.inset;
    context.fillRect(0, 2, this.#width, 5);
    context.fillStyle = this.#colors.muted;
    const thumbWidth = Math.max(((end - start) / this.#map.size) * this.#width, 4);
    context.fillRect(Math.min((start / this.#map.size) * this.#width, this.#width - thumbWidth), 2, thumbWidth, 5);

    const step = 2 ** Math.max(Math.ceil(Math.log2(MIN_TICK_DISTANCE * this.bytesPerPixel)), 0);
    let labelEnd = -1;
    for (let count = 0; count <= (end - start) / step + 1; count++) {
      const unaligned = Math.floor(start) + count * step;
      const region = this.#map.getRegion(unaligned);
      const misalignment = Number((region.address + BigInt(unaligned - region.start)) % BigInt(step));
      const offset = Math.max(unaligned - misalignment, region.start);
      const x = this.#getX(offset);
      if (x <= labelEnd || offset >= end) continue;
      const label = escapeUnprintable(this.#map.formatAddress(offset));
      labelEnd = x + context.measureText(label).width + 8;
      if (labelEnd > this.#width) break;
      context.fillRect(x, 14, 1, AXIS_HEIGHT - 14);
      context.fillText(label, x + 4, 21);
    }
  }

  /**
   * Stripes for a gap and a grid for an overlap, so that they differ without colour.
   * @param {string} color
   * @param {"stripes" | "grid"} kind
   */
  #createPattern(color, kind) {
    const size = 6;
    const tile = new OffscreenCanvas(size, size);
    const context = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
    context.fillStyle = this.#colors.surface;
    context.fillRect(0, 0, size, size);
    context.fillStyle = color;
    for (let y = 0; y < size; y++) {
      for (let x = 0; x < size; x++) {
        if (kind === "stripes" ? (x + y) % size < 2 : x < 2 || y < 2) context.fillRect(x, y, 1, 1);
      }
    }
    return this.#context.createPattern(tile, "repeat") ?? color;
  }

  /**
   * @param {string} text
   * @param {number} x
   * @param {number} width
   */
  #drawLabel(text, x, width) {
    const context = this.#context;
    const left = Math.max(x, 0) + 5;
    const maxLength = Math.floor((x + width - left - 3) / context.measureText("0").width);
    const label = escapeUnprintable(text);
    context.fillStyle = this.#colors.text;
    if (maxLength < 3) return;
    context.fillText(label.length > maxLength ? `${label.slice(0, maxLength - 1)}…` : label, left, BOX_HEIGHT / 2 + 1);
  }

  /** @param {Lane} lane */
  #drawTable(lane) {
    const context = this.#context;
    const colors = this.#colors;
    context.fillStyle = colors.inset;
    context.fillRect(0, 0, this.#width, BOX_HEIGHT);
    if (lane.isOptional) {
      context.fillStyle = this.#createPattern(colors.border, "stripes");
      this.#forEachBox(lane.gaps, 1, (x, width) => context.fillRect(x, 0, width, BOX_HEIGHT));
    }
    this.#forEachBox(lane.entries, 1, (x, width, entry, index = 0) => {
      const isAlternate = index % 2 === 1;
      context.fillStyle = lane.id === "sections" ? colors.border : colors[isAlternate ? "entry-alternate" : "entry"];
      context.fillRect(x, 0, entry ? width - 1 : width, BOX_HEIGHT);
      if (!entry || width < MIN_LABELLED_WIDTH) return;
      const label = entry.section && entry.label ? getBaseName(entry.label) : entry.label;
      this.#drawLabel(label ?? formatEntryPosition(entry), x, width);
    });
    if (!lane.isOptional) this.#drawDefects(lane.gaps, colors.error, "stripes", 0);
    this.#drawDefects(lane.overlaps, colors.warning, "grid", LANE_PADDING - 1);
  }

  /**
   * @param {Interval[]} intervals
   * @param {string} color
   * @param {"stripes" | "grid"} kind
   * @param {number} overhang Pixels above and below the lane, which identify a box too narrow for its pattern.
   */
  #drawDefects(intervals, color, kind, overhang) {
    const context = this.#context;
    const pattern = this.#createPattern(color, kind);
    this.#forEachBox(intervals, MIN_DEFECT_WIDTH, (x, width) => {
      context.fillStyle = color;
      context.fillRect(x, -overhang, width, BOX_HEIGHT + 2 * overhang);
      context.fillStyle = pattern;
      context.fillRect(x + 1, 1, width - 2, BOX_HEIGHT - 2);
    });
  }

  /** @param {Lane} lane */
  #drawFindings(lane) {
    const context = this.#context;
    context.textAlign = "center";
    context.font = "bold 13px system-ui, sans-serif";
    for (const severity of SEVERITIES.toReversed()) {
      const entries = lane.entries.filter(({ finding }) => finding?.severity === severity);
      let previousCenter = -Infinity;
      context.fillStyle = this.#colors[severity];
      this.#forEachBox(entries, 2, (x, width, entry) => {
        context.fillRect(x, BOX_HEIGHT - 5, entry ? width - 1 : width, 5);
        const center = Math.min(Math.max(x + width / 2, MARKER_WIDTH / 2), this.#width - MARKER_WIDTH / 2);
        if (Math.abs(center - previousCenter) < MARKER_WIDTH) return;
        previousCenter = center;
        context.clearRect(center - MARKER_WIDTH / 2, 2, MARKER_WIDTH, 15);
        context.fillText(SEVERITY_SYMBOLS[severity], center, 10);
      });
    }
  }

  /**
   * @param {Interval} selection
   * @param {number} laneIndex
   */
  #drawSelection(selection, laneIndex) {
    const context = this.#context;
    const x = this.#getX(selection.start);
    const width = Math.max(this.#getX(selection.end) - x, 1);
    const height = this.#map.lanes.length * LANE_HEIGHT;
    context.fillStyle = context.strokeStyle = this.#colors.accent;
    context.fillRect(x, AXIS_HEIGHT, 1, height);
    context.fillRect(x + width - 1, AXIS_HEIGHT, 1, height);
    context.lineWidth = 2;
    context.strokeRect(x - 1, AXIS_HEIGHT + laneIndex * LANE_HEIGHT + 2, width + 2, LANE_HEIGHT - 4);
    context.globalAlpha = 0.08;
    context.fillRect(x, AXIS_HEIGHT, width, height);
  }
}
