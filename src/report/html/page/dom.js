// Creates elements. A string only ever becomes a text node, so a name from a binary stays text.
import { escapeUnprintable, formatCount, formatNumber } from "./text.js";
/** @import { Severity } from "./report.js" */

/** @typedef {Node | string | null | undefined | false} Child Nullish and false children are omitted. */

/** Each severity has its own shape, so that colour is never the only cue. */
export const SEVERITY_SYMBOLS = { error: "✕", warning: "▲", note: "●" };

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function setChildren(parent, children) {
  parent.replaceChildren();
  for (const child of children) {
    if (child) parent.append(typeof child === "string" ? escapeUnprintable(child) : child);
  }
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
export function createElement(tag, attributes = {}, children = []) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, escapeUnprintable(value));
  setChildren(element, children);
  return element;
}

/**
 * @template {HTMLElement} Type
 * @param {string} id
 * @param {new () => Type} type
 */
export function getElement(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new TypeError(`#${id} is not an ${type.name}`);
  return element;
}

/**
 * @param {string} label
 * @param {() => void} onClick
 * @param {Record<string, string>} attributes
 */
export function createButton(label, onClick, attributes = {}) {
  const button = createElement("button", { type: "button", ...attributes }, [label]);
  button.addEventListener("click", onClick);
  return button;
}

/**
 * @param {string} className
 * @param {Child[]} children
 */
export function createSpan(className, ...children) {
  return createElement("span", { class: className }, children);
}

/**
 * @param {string} className
 * @param {string} title
 * @param {Child[]} children
 */
export function createPanel(className, title, children) {
  return createElement("section", { class: `panel ${className}` }, [createElement("h2", {}, [title]), ...children]);
}

/**
 * @param {Severity} severity
 * @param {string} label
 */
export function createSeverityBadge(severity, label = severity) {
  return createSpan(`badge ${severity}`, `${SEVERITY_SYMBOLS[severity]} ${label}`);
}

/** @param {number} fraction From 0 to 1. */
export function createBar(fraction) {
  const fill = createElement("span");
  fill.style.width = fraction > 0 ? `max(2px, ${fraction * 100}%)` : "0";
  return createElement("span", { class: "bar", "aria-hidden": "true" }, [fill]);
}

/**
 * @param {string[]} lines
 * @param {(line: string) => string} getLineClass
 */
export function createPreformatted(lines, getLineClass = () => "") {
  return createElement("pre", { tabindex: "0" }, lines.map((line) => createSpan(getLineClass(line), line || " ")));
}

/**
 * @param {string} title
 * @param {string} text A part of the text report.
 */
export function createTextPanel(title, text) {
  return text !== "" && createPanel("", title, [createPreformatted(text.trimEnd().split("\n"))]);
}

/**
 * @param {string[]} headings A heading that starts with ">" is that of a right-aligned column.
 * @param {HTMLElement} body
 */
export function createTable(headings, body) {
  const cells = headings.map((heading) =>
    createElement("th", { scope: "col", class: heading.startsWith(">") ? "number" : "" }, [heading.replace(/^>/, "")]));
  const table = createElement("table", {}, [createElement("thead", {}, [createElement("tr", {}, cells)]), body]);
  return createElement("div", { class: "table" }, [table]);
}

/**
 * @param {string} className
 * @param {Child[]} children
 */
export function createCell(className, ...children) {
  return createElement("td", { class: className }, children);
}

/** @param {[string, Child][]} rows A row without a value is omitted. */
export function createDefinitionList(rows) {
  return createElement("dl", {}, rows.flatMap(([term, value]) =>
    value ? [createElement("dt", {}, [term]), createElement("dd", {}, [value])] : []));
}

/**
 * Appends the first `pageSize` items to `parent`, and returns a button that appends more.
 * @template Item
 * @param {HTMLElement} parent
 * @param {Item[]} items
 * @param {number} pageSize
 * @param {(item: Item, index: number) => HTMLElement} createRow
 */
export function appendPaginated(parent, items, pageSize, createRow) {
  let shownCount = 0;
  /** @param {number} count */
  const appendRows = (count) => {
    const rows = items.slice(shownCount, shownCount + count).map((item, index) => createRow(item, shownCount + index));
    parent.append(...rows);
    shownCount += rows.length;
    button.hidden = shownCount === items.length;
    button.textContent = `Show more (${formatNumber(shownCount)} of ${formatCount(items.length, "row")})`;
    return rows[0];
  };
  const button = createButton("", () => {
    const firstRow = appendRows(Math.min(Math.max(shownCount, 50), 1000));
    /** @type {HTMLElement | null | undefined} */ (firstRow?.querySelector("a, summary"))?.focus();
  }, { class: "more" });
  appendRows(pageSize);
  return button;
}

/**
 * A <details> element whose body is created when it is first opened.
 * @param {string} className
 * @param {Child[]} summary
 * @param {() => Child[]} createBody
 * @param {boolean} isOpen
 */
export function createDisclosure(className, summary, createBody, isOpen = false) {
  const body = createElement("div", { class: "body" });
  const heading = createElement("summary", {}, summary);
  const details = createElement("details", { class: className }, [heading, body]);
  const fillBody = () => {
    if (!body.hasChildNodes()) setChildren(body, createBody());
  };
  heading.addEventListener("click", fillBody);
  details.addEventListener("toggle", fillBody);
  if (isOpen) fillBody();
  details.open = isOpen;
  return details;
}
