// The interactive address map: zoom, pan, selection, and what each table has at the selected address.
import { containsOffset } from "./address_map.js";
import { createButton, createElement, createSeverityBadge, createSpan, setChildren } from "./dom.js";
import { AXIS_HEIGHT, LANE_HEIGHT, MapCanvas, formatEntryPosition } from "./map_canvas.js";
import { createLink, formatRoute } from "./route.js";
import { escapeUnprintable, formatCount, formatNumber, formatSize } from "./text.js";
/** @import { AddressMap, Interval, Lane, MapEntry } from "./address_map.js" */
/** @import { Finding } from "./report.js" */

const MIN_VIEWPORT_SIZE = 16;
/** A selection is shown in a viewport of at least this many bytes. */
const MIN_CONTEXT_SIZE = 64;
const DRAG_THRESHOLD = 4;
const HIT_TOLERANCE = 6;
const DEFECT_HIT_TOLERANCE = 3;
const MAX_INSPECTED_ENTRIES = 4;
const MAP_KEY_HELP = "← → entry · ↑ ↓ lane · + − 0 zoom · Shift+← → pan · g gap · o overlap · Enter evidence";

export class MapView {
  #map;
  #canvas;
  #laneIndex = 1;
  /** @type {(Interval & {finding?: Finding}) | undefined} */
  #selection;
  #isDrawScheduled = false;
  #inspector = createElement("div", { class: "inspector", "aria-live": "polite" });
  #viewportLabel = createSpan("viewport muted mono");
  #findingCount = createSpan("muted");

  /** @param {AddressMap} map */
  constructor(map) {
    this.#map = map;
    this.#canvas = new MapCanvas(map);
    const canvas = this.#canvas.element;
    Object.assign(canvas, { tabIndex: 0, role: "application", ariaLabel: `Address map. ${MAP_KEY_HELP}` });
    this.element = createElement("section", { class: "panel map" }, [
      this.#createToolbar(),
      createElement("div", { class: "lanes" }, [
        createElement("div", { class: "lane-titles" }, map.lanes.map((lane) => this.#createLaneTitle(lane))),
        canvas,
      ]),
      createElement("p", { class: "legend muted" }, [
        createSpan("", createSpan("swatch entry"), "entry"),
        createSpan("", createSpan("swatch gap"), "gap in a function"),
        createSpan("", createSpan("swatch overlap"), "overlap"),
        createSpan("", createSpan("swatch absent"), "no table"),
        createSpan("keys", MAP_KEY_HELP),
      ]),
      this.#inspector,
    ]);
    canvas.addEventListener("keydown", (event) => this.#handleKey(event));
    this.#addPointerListeners(canvas);
    new ResizeObserver(() => this.scheduleDraw()).observe(canvas);
    this.#setViewport(0, map.size);
  }

  scheduleDraw() {
    if (this.#isDrawScheduled) return;
    this.#isDrawScheduled = true;
    requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    this.#isDrawScheduled = false;
    if (this.#canvas.element.clientWidth > 0) this.#canvas.draw(this.#selection, this.#laneIndex);
  }

  /** @param {Finding[]} findings */
  setFindings(findings) {
    this.#map.setFindings(findings);
    this.#findingCount.textContent = formatNumber(this.#map.findingLane.entries.length);
    this.#updateSelection(this.#selection);
  }

  /** @param {Finding} finding */
  showFinding(finding) {
    if (this.#selection?.finding === finding) return;
    const entry = this.#map.locateFinding(finding);
    this.#laneIndex = this.#map.lanes.indexOf(this.#map.findingLane);
    if (entry) this.#zoomTo(entry);
    else this.#updateSelection(undefined);
  }

  /** @param {string} query As for AddressMap.resolveQuery. */
  showQuery(query) {
    const interval = this.#map.resolveQuery(query);
    this.#laneIndex = this.#map.lanes.indexOf(this.#map.tableLanes[0]);
    if (interval) this.#zoomTo(interval);
    else setChildren(this.#inspector, [`No address or symbol matches "${query}".`]);
  }

  #createToolbar() {
    const input = createElement("input", { type: "text", placeholder: "Go to address or symbol", spellcheck: "false" });
    input.ariaLabel = input.placeholder;
    input.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && input.value.trim()) this.showQuery(input.value.trim());
    });
    return createElement("div", { class: "toolbar" }, [
      createElement("h2", {}, ["Address map"]),
      this.#viewportLabel,
      input,
      createButton("+", () => this.#zoom(0.5), { "aria-label": "Zoom in" }),
      createButton("−", () => this.#zoom(2), { "aria-label": "Zoom out" }),
      createButton("Fit", () => this.#setViewport(0, this.#map.size)),
    ]);
  }

  /** @param {Lane} lane */
  #createLaneTitle(lane) {
    /**
     * @param {Interval[]} intervals
     * @param {string} noun
     */
    const createDefectButton = (intervals, noun) => intervals.length > 0 &&
      createButton(formatCount(intervals.length, noun), () => {
        this.#laneIndex = this.#map.lanes.indexOf(lane);
        this.#zoomToNext(intervals);
      }, { class: `defects ${noun}`, title: `Go to the next ${noun}` });
    const defects = [!lane.isOptional && createDefectButton(lane.gaps, "gap"), createDefectButton(lane.overlaps, "overlap")];
    const entryCount = createSpan("muted", lane.entries.length > 0 ? formatNumber(lane.entries.length) : "none");
    return createElement("div", { "data-lane": lane.id }, [
      createElement("b", {}, [lane.title]),
      lane.id === "findings" ? this.#findingCount : entryCount,
      createSpan("buttons", ...defects),
    ]);
  }

  /**
   * @param {number} start
   * @param {number} size
   */
  #setViewport(start, size) {
    const clampedSize = this.#clampSize(size);
    const clampedStart = Math.min(Math.max(start, 0), this.#map.size - clampedSize);
    this.#canvas.viewport = { start: clampedStart, end: clampedStart + clampedSize };
    const rounded = { start: Math.round(clampedStart), end: Math.round(clampedStart + clampedSize) };
    setChildren(this.#viewportLabel, [`${this.#map.formatInterval(rounded)} · ${formatSize(rounded.end - rounded.start)}`]);
    this.scheduleDraw();
  }

  /** @param {number} size */
  #clampSize(size) {
    return Math.min(Math.max(size, MIN_VIEWPORT_SIZE), this.#map.size);
  }

  /**
   * @param {number} factor Below 1 to zoom in.
   * @param {number} [anchor] The offset that keeps its position; by default a visible selection, else the centre.
   */
  #zoom(factor, anchor) {
    const { start, end } = this.#canvas.viewport;
    const selected = this.#selection?.start ?? -1;
    anchor ??= containsOffset(this.#canvas.viewport, selected) ? selected : (start + end) / 2;
    const size = this.#clampSize((end - start) * factor);
    this.#setViewport(anchor - ((anchor - start) / (end - start)) * size, size);
  }

  /** @param {number} byteCount */
  #pan(byteCount) {
    const { start, end } = this.#canvas.viewport;
    this.#setViewport(start + byteCount, end - start);
  }

  /** @param {Interval} interval */
  #zoomTo(interval) {
    const size = Math.max((interval.end - interval.start) * 4, MIN_CONTEXT_SIZE);
    this.#setViewport((interval.start + interval.end - size) / 2, size);
    this.#updateSelection(interval);
  }

  /** @param {Interval[]} intervals After the last comes the first. */
  #zoomToNext(intervals) {
    const next = intervals.find(({ start }) => start > (this.#selection?.start ?? -1)) ?? intervals[0];
    if (next) this.#zoomTo(next);
  }

  /** @param {1 | -1} direction */
  #selectAdjacentEntry(direction) {
    /** @type {Interval[]} */
    const entries = this.#map.lanes[this.#laneIndex].entries;
    const { start, end } = this.#canvas.viewport;
    const index = this.#selection ? entries.indexOf(this.#selection) : -1;
    const offset = this.#selection?.start ?? (direction > 0 ? start - 1 : end);
    const nearest = direction > 0
      ? entries.find((entry) => entry.start > offset)
      : entries.findLast((entry) => entry.start < offset);
    const next = index >= 0 ? entries[index + direction] : nearest;
    if (!next) return;
    if (!containsOffset(this.#canvas.viewport, next.start)) this.#pan(next.start - (start + end) / 2);
    this.#updateSelection(next);
  }

  /** @param {1 | -1} direction */
  #selectAdjacentLane(direction) {
    this.#laneIndex = Math.min(Math.max(this.#laneIndex + direction, 0), this.#map.lanes.length - 1);
    const start = this.#selection?.start ?? Math.ceil(this.#canvas.viewport.start);
    this.#updateSelection({ start, end: this.#selection?.end ?? start + 1 });
  }

  #openSelectedFinding() {
    const offset = this.#selection?.start ?? -1;
    const finding = this.#selection?.finding ??
      this.#map.findingLane.entries.findLast((entry) => containsOffset(entry, offset))?.finding;
    if (!finding || !this.#selection) return;
    // showFinding then retains the viewport.
    if (!this.#selection.finding) this.#selection = { start: offset, end: this.#selection.end, finding };
    location.hash = formatRoute({ file: finding.file, finding });
  }

  /** @param {KeyboardEvent} event */
  #handleKey(event) {
    const lane = this.#map.lanes[this.#laneIndex];
    const panDistance = (this.#canvas.viewport.end - this.#canvas.viewport.start) / 4;
    /** @param {"gaps" | "overlaps"} kind */
    const zoomToNextDefect = (kind) => {
      const target = [lane, ...this.#map.tableLanes].find((candidate) =>
        candidate[kind].length > 0 && (kind === "overlaps" || !candidate.isOptional));
      if (!target) return;
      this.#laneIndex = this.#map.lanes.indexOf(target);
      this.#zoomToNext(target[kind]);
    };
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      ArrowLeft: () => (event.shiftKey ? this.#pan(-panDistance) : this.#selectAdjacentEntry(-1)),
      ArrowRight: () => (event.shiftKey ? this.#pan(panDistance) : this.#selectAdjacentEntry(1)),
      ArrowUp: () => this.#selectAdjacentLane(-1),
      ArrowDown: () => this.#selectAdjacentLane(1),
      "+": () => this.#zoom(0.5),
      "=": () => this.#zoom(0.5),
      "-": () => this.#zoom(2),
      0: () => this.#setViewport(0, this.#map.size),
      g: () => zoomToNextDefect("gaps"),
      o: () => zoomToNextDefect("overlaps"),
      Enter: () => this.#openSelectedFinding(),
      Escape: () => this.#updateSelection(undefined),
    };
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  /** @param {MouseEvent} event */
  #getPointerOffset(event) {
    return this.#canvas.viewport.start + event.offsetX * this.#canvas.bytesPerPixel;
  }

  /**
   * The lane under the pointer, and its nearest gap, overlap or entry. The smallest wins a tie.
   * @param {MouseEvent} event
   */
  #hitTest(event) {
    const laneIndex = Math.min(Math.max(Math.floor((event.offsetY - AXIS_HEIGHT) / LANE_HEIGHT), 0), this.#map.lanes.length - 1);
    const lane = this.#map.lanes[laneIndex];
    const offset = this.#getPointerOffset(event);
    /**
     * @template {Interval} Item
     * @param {Item[]} items
     * @param {number} tolerance In pixels.
     */
    const findNearest = (items, tolerance) => {
      let nearest;
      let minDistance = tolerance * this.#canvas.bytesPerPixel;
      for (const item of items) {
        const distance = Math.max(item.start - offset, offset - item.end, 0);
        const isSmaller = !nearest || item.end - item.start < nearest.end - nearest.start;
        if (distance < minDistance || (distance === minDistance && isSmaller)) [nearest, minDistance] = [item, distance];
      }
      return nearest;
    };
    const entry = findNearest(lane.entries, HIT_TOLERANCE);
    const defect = findNearest(lane.overlaps, DEFECT_HIT_TOLERANCE) ??
      findNearest(lane.gaps, lane.isOptional ? 0 : DEFECT_HIT_TOLERANCE);
    const start = Math.min(Math.max(Math.floor(offset), 0), this.#map.size - 1);
    return { laneIndex, interval: defect ?? entry ?? { start, end: start + 1 }, label: defect ? null : entry?.label };
  }

  /** @param {HTMLCanvasElement} canvas */
  #addPointerListeners(canvas) {
    let pressX = 0;
    let previousX = 0;
    let isDragging = false;
    canvas.addEventListener("pointerdown", (event) => {
      pressX = previousX = event.clientX;
      isDragging = false;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) {
        const { interval, label } = this.#hitTest(event);
        canvas.title = escapeUnprintable(`${this.#map.formatInterval(interval)} ${label ?? ""}`);
        return;
      }
      isDragging ||= Math.abs(event.clientX - pressX) > DRAG_THRESHOLD;
      if (!isDragging) return;
      this.#pan((previousX - event.clientX) * this.#canvas.bytesPerPixel);
      previousX = event.clientX;
    });
    canvas.addEventListener("click", (event) => {
      if (isDragging) return;
      const { laneIndex, interval } = this.#hitTest(event);
      this.#laneIndex = laneIndex;
      this.#updateSelection(interval);
      this.#openSelectedFinding();
    });
    canvas.addEventListener("dblclick", () => this.#selection && this.#zoomTo(this.#selection));
    canvas.addEventListener("wheel", (event) => {
      // The page scrolls past a map that does not have the focus.
      if (document.activeElement !== canvas && !event.ctrlKey) return;
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.#pan(event.deltaX * this.#canvas.bytesPerPixel);
      else this.#zoom(2 ** (event.deltaY / 200), this.#getPointerOffset(event));
    }, { passive: false });
  }

  /** @param {Interval | undefined} selection */
  #updateSelection(selection) {
    this.#selection = selection;
    this.scheduleDraw();
    const lanes = [...this.#map.tableLanes, this.#map.findingLane];
    setChildren(this.#inspector, selection ? [
      createElement("h3", {}, [`At ${this.#map.formatAddress(selection.start)}`]),
      createElement("dl", {}, lanes.flatMap((lane) => [
        createElement("dt", {}, [lane.title]),
        createElement("dd", { "data-lane": lane.id }, this.#describeLane(lane, selection.start)),
      ])),
    ] : []);
  }

  /**
   * @param {Lane} lane
   * @param {number} offset
   */
  #describeLane(lane, offset) {
    const entries = lane.entries.filter((entry) => containsOffset(entry, offset));
    const gap = lane.isOptional ? undefined : lane.gaps.find((interval) => containsOffset(interval, offset));
    const overlap = lane.overlaps.find((interval) => containsOffset(interval, offset));
    const omittedCount = entries.length - MAX_INSPECTED_ENTRIES;
    return [
      gap && createElement("div", {}, [createSeverityBadge("error", "gap"), " ", this.#map.formatInterval(gap)]),
      overlap && createElement("div", {}, [createSeverityBadge("warning", "overlap"), " ", this.#map.formatInterval(overlap)]),
      ...entries.slice(0, MAX_INSPECTED_ENTRIES).map((entry) => this.#describeEntry(entry)),
      omittedCount > 0 && createSpan("muted", `and ${formatNumber(omittedCount)} more`),
      !gap && entries.length === 0 && createSpan("muted", "nothing"),
    ];
  }

  /** @param {MapEntry} entry */
  #describeEntry(entry) {
    const { finding } = entry;
    return createElement("div", {}, finding
      ? [createLink({ file: finding.file, finding }, [createSeverityBadge(finding.severity, finding.rule)])]
      : [entry.label, " ", createSpan("muted", `${this.#map.formatInterval(entry)} ${formatEntryPosition(entry)}`)]);
  }
}
