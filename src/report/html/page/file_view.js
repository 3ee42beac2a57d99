// One file: its address map, its causes, and the evidence of the selected finding.
import { createCauseList, matchCauses } from "./causes.js";
import {
  createDefinitionList, createDisclosure, createElement, createPanel, createSeverityBadge, createTextPanel, setChildren,
} from "./dom.js";
import { createEvidence } from "./evidence.js";
import { MapView } from "./map_view.js";
import { createMetricsPanel } from "./metrics.js";
import { collectFindings } from "./report.js";
import { createLink, formatRoute, hasOverview } from "./route.js";
import { createNoticePanel, formatRunTotals, formatTotals } from "./summary.js";
import { formatCount, formatSize } from "./text.js";
/** @import { AddressMap } from "./address_map.js" */
/** @import { Filter } from "./filter.js" */
/** @import { Finding, Report, ReportFile } from "./report.js" */
/** @import { Route } from "./route.js" */

/** @param {ReportFile} file */
function createDetailsPanel(file) {
  const skippedByReason = Map.groupBy(file.skipped, ({ reason }) => reason);
  /**
   * @param {string} title
   * @param {string[]} items
   */
  const createList = (title, items) => items.length > 0 &&
    createDisclosure("", [title], () => [createElement("ul", {}, items.map((item) => createElement("li", {}, [item])))]);
  return createPanel("details", "File", [
    createDefinitionList([
      ["Architecture", file.arch],
      ["Code", file.code_size > 0 && formatSize(file.code_size)],
      ["Build id", file.build_id],
      ["Debug file", file.debug_file],
    ]),
    createList(`Loaded by ${formatCount(file.loaded_by.length, "input")}`, file.loaded_by),
    createList(formatCount(file.producers.length, "producer"), file.producers),
    createList(`${formatCount(file.skipped.length, "rule")} skipped`,
      Array.from(skippedByReason, ([reason, skips]) => `${reason}: ${skips.map(({ rule }) => rule).join(", ")}`)),
    createList(formatCount(file.excused.length, "excuse"),
      file.excused.map(({ rule, reason, count }) => `${rule}, ${formatCount(count, "time")}: ${reason}`)),
  ]);
}

export class FileView {
  #report;
  #mapView;
  /** @type {Finding | undefined} */
  #selected;
  /** @type {Finding | undefined} */
  #firstMatch;
  #causes = createElement("div");
  #evidence = createElement("div", { "aria-live": "polite" });
  #evidencePanel = createPanel("evidence", "Evidence", [this.#evidence]);

  /**
   * @param {Report} report
   * @param {ReportFile} file
   * @param {AddressMap | undefined} map
   */
  constructor(report, file, map) {
    this.#report = report;
    this.file = file;
    this.#mapView = map && new MapView(map);
    const isOnlyView = !hasOverview(report);
    this.element = createElement("div", { class: "file-view" }, [
      createElement("div", { class: "title" }, [
        !isOnlyView && createLink({}, ["← Overview"], "back"),
        createElement("h1", {}, [file.path]),
        createElement("p", { class: "muted" }, [isOnlyView ? formatRunTotals(report) : formatTotals([file])]),
      ]),
      isOnlyView ? createNoticePanel(report) : file.error &&
        createElement("p", { class: "panel" }, [createSeverityBadge("error", "not checked"), " ", file.error]),
      this.#mapView?.element,
      (!file.error || file.findings.length > 0) &&
        createElement("div", { class: "columns" }, [createPanel("causes", "Causes", [this.#causes]), this.#evidencePanel]),
      createMetricsPanel(report.metrics, [file]),
      isOnlyView && createTextPanel("Comparison", report.comparison),
      createTextPanel("Results of --fix, --at and --by-unit", file.text),
      createDetailsPanel(file),
    ]);
  }

  /** @param {Filter} filter */
  setFilter(filter) {
    const matches = matchCauses(this.#report, filter, this.file);
    // The page of a healthy file does not open with the evidence of a note.
    this.#firstMatch = matches.find(({ cause }) => cause.severity !== "note" || filter.isActive)?.findings[0];
    setChildren(this.#causes, [createCauseList(matches, filter, false, this.#selected)]);
    this.#mapView?.setFindings(collectFindings(matches));
    this.#updateEvidence();
  }

  /** @param {Route} route */
  setRoute({ finding, address }) {
    this.#selected = finding;
    if (finding) this.#mapView?.showFinding(finding);
    else if (address) this.#mapView?.showQuery(address);
    this.#updateEvidence();
  }

  /** Scrolls only if the start of the evidence is out of sight, so that the map stays under the pointer. */
  revealEvidence() {
    const { top } = this.#evidencePanel.getBoundingClientRect();
    if (this.#selected && (top < 0 || top > innerHeight - 120)) this.#evidencePanel.scrollIntoView({ block: "nearest" });
  }

  redrawMap() {
    this.#mapView?.scheduleDraw();
  }

  #updateEvidence() {
    const finding = this.#selected ?? this.#firstMatch;
    this.#evidencePanel.hidden = !finding;
    this.#evidence.className = finding?.severity ?? "";
    setChildren(this.#evidence, finding ? createEvidence(finding) : []);
    const route = formatRoute({ file: this.file, finding });
    for (const link of this.#causes.querySelectorAll("a")) link.ariaCurrent = String(link.hash === route);
  }
}
