// Fills the header, and shows the view that the URL selects.
import { loadAddressMap } from "./address_map.js";
import { SEVERITY_SYMBOLS, createElement, getElement, setChildren } from "./dom.js";
import { FileView } from "./file_view.js";
import { Filter } from "./filter.js";
import { Overview } from "./overview.js";
import { SEVERITIES, collectFindings, countBySeverity, loadReport } from "./report.js";
import { hasOverview, parseRoute } from "./route.js";
import { escapeUnprintable, formatCount, getBaseName } from "./text.js";
/** @import { Report } from "./report.js" */

/** By exit status. */
const VERDICTS = [
  { className: "passed", symbol: "✓", text: "Passed" },
  { className: "error", symbol: "✕", text: "Failed" },
  { className: "warning", symbol: "▲", text: "Not everything could be checked" },
];

const viewElement = getElement("view", HTMLElement);

class Application {
  #report;
  #filter = new Filter("", [], "");
  #searchInput = getElement("search", HTMLInputElement);
  #ruleSelect = getElement("rule", HTMLSelectElement);
  #severityBoxes = SEVERITIES.map((value) => createElement("input", { type: "checkbox", value, checked: "" }));
  /** @type {Overview | undefined} Retained, so that returning to it restores its state. */
  #overview;
  /** @type {FileView | undefined} */
  #fileView;
  #overviewScrollY = 0;
  /** @type {Element | null} */
  #overviewFocus = null;
  #navigationCount = 0;

  /** @param {Report} report */
  constructor(report) {
    this.#report = report;
    this.#fillHeader();
    history.scrollRestoration = "manual";
    addEventListener("hashchange", () => this.showRoute().catch(showFailure));
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || (event.target instanceof HTMLInputElement && event.target.type !== "checkbox")) return;
      event.preventDefault();
      this.#searchInput.focus();
    });
  }

  #fillHeader() {
    const report = this.#report;
    const { className, symbol, text } = VERDICTS[report.status];
    const subject = hasOverview(report) ? formatCount(report.files.length, "file") : getBaseName(report.files[0].path);
    document.title = escapeUnprintable(`${text}: ${subject} · dwlint ${report.version}`);
    Object.assign(getElement("verdict", HTMLElement), { className: `badge ${className}`, textContent: `${symbol} ${text}` });

    const counts = countBySeverity(collectFindings(report.files));
    setChildren(getElement("severities", HTMLElement), SEVERITIES.map((severity, index) =>
      createElement("label", { class: severity }, [
        this.#severityBoxes[index], `${SEVERITY_SYMBOLS[severity]} ${formatCount(counts[severity], severity)}`,
      ])));
    const rules = [...new Set(report.causes.map(({ rule }) => rule))].sort();
    this.#ruleSelect.append(...rules.map((rule) => createElement("option", {}, [rule])));
    this.#searchInput.addEventListener("input", () => this.#applyFilter());
    for (const control of [this.#ruleSelect, ...this.#severityBoxes]) control.addEventListener("change", () => this.#applyFilter());

    const themeSelect = getElement("theme", HTMLSelectElement);
    themeSelect.addEventListener("change", () => {
      document.documentElement.style.colorScheme = themeSelect.value;
      this.#fileView?.redrawMap();
    });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#fileView?.redrawMap());
  }

  #applyFilter() {
    const hiddenSeverities = SEVERITIES.filter((_, index) => !this.#severityBoxes[index].checked);
    this.#filter = new Filter(this.#searchInput.value, hiddenSeverities, this.#ruleSelect.value);
    (this.#fileView ?? this.#overview)?.setFilter(this.#filter);
  }

  #showOverview() {
    this.#fileView = undefined;
    this.#overview ??= new Overview(this.#report);
    this.#overview.setFilter(this.#filter);
    viewElement.replaceChildren(this.#overview.element);
    if (this.#overviewFocus instanceof HTMLElement) this.#overviewFocus.focus({ preventScroll: true });
    scrollTo(0, this.#overviewScrollY);
  }

  async showRoute() {
    const navigation = ++this.#navigationCount;
    const route = parseRoute(this.#report);
    viewElement.ariaBusy = "true";
    if (this.#overview?.element.isConnected) [this.#overviewScrollY, this.#overviewFocus] = [scrollY, document.activeElement];
    if (!route.file) {
      this.#showOverview();
    } else if (route.file === this.#fileView?.file) {
      this.#fileView.setRoute(route);
    } else {
      const map = await loadAddressMap(route.file);
      if (navigation !== this.#navigationCount) return;
      this.#fileView = new FileView(this.#report, route.file, map);
      this.#fileView.setRoute(route);
      this.#fileView.setFilter(this.#filter);
      viewElement.replaceChildren(this.#fileView.element);
      if (navigation > 1) viewElement.focus({ preventScroll: true });
      scrollTo(0, 0);
    }
    this.#fileView?.revealEvidence();
    viewElement.ariaBusy = "false";
  }
}

/** @param {unknown} error */
function showFailure(error) {
  setChildren(viewElement, [createElement("p", { class: "panel error" }, [`The report cannot be shown: ${String(error)}`])]);
  viewElement.ariaBusy = "false";
  reportError(error);
}

loadReport().then((report) => new Application(report).showRoute()).catch(showFailure);
