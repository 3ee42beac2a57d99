// The whole run: profiles, stacks, and the ranked causes and files.
import { createCauseList, matchCauses } from "./causes.js";
import { appendPaginated, createElement, createPanel, createTextPanel, setChildren } from "./dom.js";
import { createFilePanel } from "./file_table.js";
import { FlameGraph } from "./flame_graph.js";
import { createMetricsPanel } from "./metrics.js";
import { collectFindings } from "./report.js";
import { createCorePanel } from "./stacks.js";
import { createNoticePanel, formatRunTotals } from "./summary.js";
import { formatCount } from "./text.js";
/** @import { Filter } from "./filter.js" */
/** @import { Report } from "./report.js" */

const CORES_PER_PAGE = 3;

export class Overview {
  #report;
  #flameGraphs;
  /** @type {Filter | undefined} */
  #filter;
  #cores = createElement("div");
  #rankings = createElement("div", { class: "columns" });

  /** @param {Report} report */
  constructor(report) {
    this.#report = report;
    this.#flameGraphs = report.profiles.map((profile) => new FlameGraph(report, profile));
    this.element = createElement("div", { class: "overview" }, [
      createElement("div", { class: "title" }, [
        createElement("h1", {}, [formatCount(report.files.length, "file")]),
        createElement("p", { class: "muted" }, [formatRunTotals(report)]),
      ]),
      createNoticePanel(report),
      ...this.#flameGraphs.map(({ element }) => element),
      this.#cores,
      this.#rankings,
      createMetricsPanel(report.metrics, report.files),
      createTextPanel("Comparison", report.comparison),
    ]);
  }

  /** @param {Filter} filter If it is unchanged, what the user has expanded stays so. */
  setFilter(filter) {
    if (filter === this.#filter) return;
    this.#filter = filter;
    const report = this.#report;
    for (const graph of this.#flameGraphs) graph.setFilter(filter);
    const coreList = createElement("div");
    setChildren(this.#cores, [
      coreList, appendPaginated(coreList, report.cores, CORES_PER_PAGE, (core) => createCorePanel(report, core, filter)),
    ]);
    const matches = matchCauses(report, filter);
    setChildren(this.#rankings, [
      createPanel("causes", "Causes, worst first", [createCauseList(matches, filter, true)]),
      createFilePanel(report, filter, collectFindings(matches)),
    ]);
  }
}
