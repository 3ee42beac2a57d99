// A profile: its flame graph, and where its stacks break.
import {
  appendPaginated, createButton, createCell, createElement, createPanel, createSeverityBadge, createSpan, createTable,
  setChildren,
} from "./dom.js";
import { createLink } from "./route.js";
import { formatCount, formatNumber, formatPercent, getBaseName } from "./text.js";
/** @import { Filter } from "./filter.js" */
/** @import { Profile, ProfileFunction, Report } from "./report.js" */

const FLAME_ROW_HEIGHT = 22;
/** Narrower frames appear when one of their callers is zoomed into. */
const MIN_FRAME_FRACTION = 0.002;
const MAX_DRAWN_FRAMES = 5000;
const BREAKS_PER_PAGE = 10;
const FLAME_KEY_HELP = "← → neighbour · ↑ caller · ↓ callee · Enter zoom · Esc reset";

/**
 * @typedef {object} CallNode
 * @property {ProfileFunction} function
 * @property {CallNode | undefined} parent
 * @property {Map<number, CallNode>} children By function index.
 * @property {number} sampleCount
 * @property {number} repairedCount The samples in which only the machine code gave this frame.
 */

/** @typedef {{node: CallNode, depth: number, left: number, width: number}} FlameBox In fractions of the graph's width. */

/**
 * Code without a symbol is named after its module, as in --format folded.
 * @param {ProfileFunction} profileFunction
 */
function formatFunctionName({ name, module }) {
  return name || `[${getBaseName(module ?? "unknown").replace(/^\[(.*)\]$/, "$1")}]`;
}

/** @param {Profile} profile */
function buildCallTree(profile) {
  /** @type {(profileFunction: ProfileFunction, parent?: CallNode) => CallNode} */
  const createNode = (profileFunction, parent) => ({
    function: profileFunction, parent, children: new Map(), sampleCount: 0, repairedCount: 0,
  });
  const root = createNode({ name: "all samples", module: null });
  for (const stack of profile.stacks) {
    const repairedDepths = new Set(stack.repaired_depths);
    let node = root;
    root.sampleCount += stack.sample_count;
    stack.function_indexes.forEach((index, depth) => {
      const child = node.children.get(index) ?? createNode(profile.functions[index], node);
      node.children.set(index, child);
      child.sampleCount += stack.sample_count;
      if (repairedDepths.has(depth)) child.repairedCount += stack.sample_count;
      node = child;
    });
  }
  return root;
}

/**
 * Lays out `zoomed` at full width, below its callers. The result is in breadth-first order.
 * @param {CallNode} zoomed
 */
function layOutBoxes(zoomed) {
  const ancestors = [];
  for (let /** @type {CallNode | undefined} */ node = zoomed; node; node = node.parent) ancestors.push(node);
  /** @type {FlameBox[]} */
  const boxes = ancestors.reverse().map((node, depth) => ({ node, depth, left: 0, width: 1 }));
  for (let index = boxes.length - 1; index < boxes.length && boxes.length < MAX_DRAWN_FRAMES + ancestors.length; index++) {
    const { node, depth } = boxes[index];
    let { left } = boxes[index];
    for (const child of [...node.children.values()].sort((first, second) => second.sampleCount - first.sampleCount)) {
      const width = child.sampleCount / zoomed.sampleCount;
      if (width < MIN_FRAME_FRACTION) break;
      boxes.push({ node: child, depth: depth + 1, left, width });
      left += width;
    }
  }
  return boxes;
}

/**
 * Links to the module's map, if it is among the inputs. The profile has its absolute path, which an input may not.
 * @param {Report} report
 * @param {ProfileFunction} profileFunction
 * @param {string} [address]
 */
function createModuleLink(report, { name, module }, address) {
  if (!module) return address;
  const candidates = report.files.filter(({ path }) => getBaseName(path) === getBaseName(module));
  const file = candidates.length === 1 ? candidates[0] : candidates.find(({ path }) => path === module);
  const label = address ? `${getBaseName(module)}:${address}` : getBaseName(module);
  return file ? createLink({ file, address: address ?? name ?? undefined }, [label], "mono") : createSpan("mono", label);
}

export class FlameGraph {
  #report;
  #root;
  #zoomed;
  /** @type {Filter | undefined} */
  #filter;
  /** @type {FlameBox[]} Parallel to the children of #graph. */
  #boxes = [];
  #graph = createElement("div", { class: "flame", role: "group", "aria-label": `Flame graph. ${FLAME_KEY_HELP}` });
  #status = createElement("p", { class: "flame-status" });

  /**
   * @param {Report} report
   * @param {Profile} profile
   */
  constructor(report, profile) {
    this.#report = report;
    this.#root = this.#zoomed = buildCallTree(profile);
    /** @param {number} count */
    const formatShare = (count) => `${formatNumber(count)} (${formatPercent(count, profile.sample_count)})`;
    this.element = createPanel("profile", `Profile ${profile.path}`, [
      createElement("p", { class: "totals" }, [
        createElement("b", {}, [formatCount(profile.sample_count, "sample")]),
        profile.broken_count > 0
          ? createSeverityBadge("error", `${formatShare(profile.broken_count)} broken`)
          : createSpan("badge passed", "✓ none broken"),
        profile.repaired_count > 0 && createSpan("badge repaired", `↻ ${formatShare(profile.repaired_count)} repaired`),
        profile.truncated_count > 0 && createSeverityBadge("warning", `${formatShare(profile.truncated_count)} truncated`),
        profile.required_stack_size > 0 && createSpan("muted", `the truncated ones need up to ${formatCount(profile.required_stack_size, "byte")} of stack`),
      ]),
      this.#status,
      createElement("div", { class: "flame-scroller" }, [this.#graph]),
      createElement("p", { class: "legend muted" }, [
        createSpan("", createSpan("swatch entry"), "frame"),
        createSpan("", createSpan("swatch repaired"), "↻ repaired: the unwind tables lose it, and the code gives it"),
        createSpan("keys", FLAME_KEY_HELP),
      ]),
      ...this.#createBreakTable(profile),
    ]);
    this.#graph.addEventListener("keydown", (event) => this.#handleKey(event));
  }

  /** @param {Filter} filter Its search text highlights frames. */
  setFilter(filter) {
    this.#filter = filter;
    this.#render();
  }

  /** @param {Profile} profile */
  #createBreakTable({ breaks, functions }) {
    if (breaks.length === 0) return [];
    const body = createElement("tbody", { class: "breaks" });
    const moreButton = appendPaginated(body, breaks, BREAKS_PER_PAGE, (item) => createElement("tr", {}, [
      createCell("number", formatNumber(item.sample_count)),
      createCell("mono function", formatFunctionName(functions[item.function_index])),
      createCell("", createModuleLink(this.#report, functions[item.function_index], item.address)),
      createCell("", item.message),
    ]));
    return [createTable([">Samples", "Stack breaks in", "Module", "Cause"], body), moreButton];
  }

  /** @param {CallNode} node */
  #describeNode(node) {
    const { sampleCount, repairedCount } = node;
    return `${formatFunctionName(node.function)}: ${formatCount(sampleCount, "sample")} ` +
      `(${formatPercent(sampleCount, this.#root.sampleCount)})` +
      (repairedCount > 0 ? `, ${formatNumber(repairedCount)} repaired` : "");
  }

  /** @param {CallNode} node */
  #showStatus(node) {
    setChildren(this.#status, [createModuleLink(this.#report, node.function), " ", this.#describeNode(node)]);
  }

  /** @param {FlameBox} box */
  #createFrameButton({ node, depth, left, width }) {
    const name = formatFunctionName(node.function);
    const isRepaired = node.repairedCount > 0;
    const button = createButton("", () => this.#zoomTo(node), {
      "aria-label": this.#describeNode(node),
      tabindex: node === this.#zoomed ? "0" : "-1",
    });
    setChildren(button, [createSpan("", `${isRepaired ? "↻ " : ""}${name}`)]);
    button.classList.toggle("repaired", isRepaired);
    button.classList.toggle("match", this.#filter?.hasQuery === true && this.#filter.matchesText([name]));
    Object.assign(button.style, { top: `${depth * FLAME_ROW_HEIGHT}px`, left: `${left * 100}%`, width: `${width * 100}%` });
    button.style.setProperty("--repaired", `${(node.repairedCount / (node.sampleCount || 1)) * 100}%`);
    button.addEventListener("focus", () => this.#showStatus(node));
    button.addEventListener("pointermove", () => this.#showStatus(node));
    return button;
  }

  #render() {
    this.#boxes = layOutBoxes(this.#zoomed);
    setChildren(this.#graph, this.#boxes.map((box) => this.#createFrameButton(box)));
    this.#graph.style.height = `${(this.#boxes[this.#boxes.length - 1].depth + 1) * FLAME_ROW_HEIGHT}px`;
    this.#showStatus(this.#zoomed);
  }

  /** @param {CallNode} node */
  #zoomTo(node) {
    this.#zoomed = node;
    this.#render();
    this.#focusBox(this.#boxes.findIndex((box) => box.node === node));
  }

  /** @param {number} index Ignored if there is no such box. */
  #focusBox(index) {
    const button = this.#graph.children[index];
    if (!(button instanceof HTMLElement)) return;
    this.#graph.querySelector("[tabindex='0']")?.setAttribute("tabindex", "-1");
    button.tabIndex = 0;
    button.focus();
  }

  /** @param {KeyboardEvent} event */
  #handleKey(event) {
    const index = [...this.#graph.children].findIndex((button) => button === event.target);
    if (index < 0 || event.altKey) return;
    const { node, depth } = this.#boxes[index];
    /** @param {number} neighbor */
    const focusNeighbor = (neighbor) => this.#focusBox(this.#boxes[neighbor]?.depth === depth ? neighbor : -1);
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      ArrowLeft: () => focusNeighbor(index - 1),
      ArrowRight: () => focusNeighbor(index + 1),
      ArrowUp: () => this.#focusBox(this.#boxes.findIndex((box) => box.node === node.parent)),
      ArrowDown: () => this.#focusBox(this.#boxes.findIndex((box) => box.node.parent === node)),
      Escape: () => this.#zoomTo(this.#root),
    };
    const action = actions[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}
