// The ranked files, grouped by package.
import {
  SEVERITY_SYMBOLS, appendPaginated, createBar, createCell, createElement, createPanel, createSeverityBadge, createSpan,
  createTable,
} from "./dom.js";
import { SEVERITIES, collectFindings, countBySeverity } from "./report.js";
import { createLink } from "./route.js";
import { formatCount, formatNumber, formatSize, getBaseName } from "./text.js";
/** @import { Child } from "./dom.js" */
/** @import { Filter } from "./filter.js" */
/** @import { Finding, Impact, Report, ReportFile } from "./report.js" */

const FILES_PER_PAGE = 25;

/** @typedef {{label: string, impact: Impact, findings: Finding[], file?: ReportFile, isMember?: boolean}} FileRow */

/**
 * @param {Report} report
 * @param {Filter} filter
 * @param {Finding[]} findings Those that pass `filter`.
 * @returns {FileRow[]}
 */
function listFileRows(report, filter, findings) {
  const findingsByFile = Map.groupBy(findings, ({ file }) => file);
  return report.packages.flatMap(({ path, impact, members }) => {
    const rows = members.flatMap((member) => {
      const file = report.files[member.file_index];
      const isMember = file.path !== path;
      const label = isMember ? file.path.slice(path.length).replace(/^\((.*)\)$/, "$1") : path;
      const row = { label, impact: member.impact, findings: findingsByFile.get(file) ?? [], file, isMember };
      return row.findings.length > 0 || filter.matchesPath(file) ? [row] : [];
    });
    return rows[0]?.isMember ? [{ label: path, impact, findings: collectFindings(rows) }, ...rows] : rows;
  });
}

/**
 * @param {FileRow} row
 * @returns {Child[]}
 */
function createFileName({ label, file }) {
  const baseName = getBaseName(label);
  const name = [createElement("b", {}, [baseName]), " ", createSpan("muted", label.slice(0, label.length - baseName.length))];
  if (!file) return name;
  return [file.error && createSeverityBadge("error", "not checked"), " ", createLink({ file }, name)];
}

/**
 * @param {Report} report
 * @param {Filter} filter
 * @param {Finding[]} findings Those that pass `filter`.
 */
export function createFilePanel(report, filter, findings) {
  const rows = listFileRows(report, filter, findings);
  const maxSize = rows.reduce((size, { impact }) => Math.max(size, impact.broken_unwind_size), 1);
  const hasSamples = rows.some(({ impact }) => impact.sample_count > 0);
  const body = createElement("tbody");
  const moreButton = appendPaginated(body, rows, FILES_PER_PAGE, (row) => {
    const counts = countBySeverity(row.findings);
    const size = row.impact.broken_unwind_size;
    return createElement("tr", { class: row.isMember ? "member" : row.file ? "" : "package" }, [
      createElement("td", { class: "name", title: row.file?.path ?? row.label }, createFileName(row)),
      hasSamples && createCell("number", formatNumber(row.impact.sample_count)),
      createCell("number", size > 0 ? createSpan("size", formatSize(size), createBar(size / maxSize)) : "–"),
      ...SEVERITIES.map((severity) => counts[severity] > 0
        ? createCell(`number ${severity}`, `${formatNumber(counts[severity])} ${SEVERITY_SYMBOLS[severity]}`)
        : createCell("number muted", "–")),
    ]);
  });
  const headings = ["File", ...(hasSamples ? [">Samples"] : []), ">Cannot be unwound", ">Errors", ">Warnings", ">Notes"];
  return createPanel("files", `${formatCount(rows.filter(({ file }) => file).length, "file")}, worst first`, rows.length > 0
    ? [createTable(headings, body), moreButton]
    : [createElement("p", { class: "empty" }, ["No file matches the filters."])]);
}
