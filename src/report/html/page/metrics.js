// The coverage metrics, each with the counts behind its percentage.
import { createBar, createElement, createPanel, createSpan } from "./dom.js";
import { formatNumber, formatPercent } from "./text.js";
/** @import { Metric, ReportFile } from "./report.js" */

/**
 * @param {ReportFile[]} files
 * @param {string} name
 */
function sumCoverage(files, name) {
  const sum = { covered: 0, total: 0 };
  for (const { coverage } of files) {
    sum.covered += coverage[name]?.covered ?? 0;
    sum.total += coverage[name]?.total ?? 0;
  }
  return sum;
}

/**
 * @param {Metric} metric
 * @param {ReportFile[]} files
 */
function createMetricRow(metric, files) {
  const { covered, total } = sumCoverage(files, metric.name);
  const base = sumCoverage(files, metric.base);
  const hasSmallBase = metric.base !== metric.name && base.covered * 2 < base.total;
  return createElement("div", { class: "metric", "data-metric": metric.name }, [
    createSpan("", metric.label),
    createBar(covered / total),
    createElement("b", { class: "number" }, [formatPercent(covered, total)]),
    createSpan("muted number", `${formatNumber(covered)} / ${formatNumber(total)}`),
    hasSmallBase && createSpan("base", `▲ only in ${formatNumber(base.covered)} of ${formatNumber(base.total)} functions`),
  ]);
}

/**
 * @param {Metric[]} metrics
 * @param {ReportFile[]} files
 */
export function createMetricsPanel(metrics, files) {
  const groups = Map.groupBy(metrics.filter(({ name }) => sumCoverage(files, name).total > 0), ({ group }) => group);
  return groups.size > 0 && createPanel("metrics", "Coverage", [
    createElement("div", { class: "groups" }, Array.from(groups, ([group, members]) =>
      createElement("div", {}, [createElement("h3", {}, [group]), ...members.map((metric) => createMetricRow(metric, files))]))),
  ]);
}
