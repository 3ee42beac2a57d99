// What concerns the whole run: its totals and its notices.
import { appendPaginated, createElement, createPanel, createSeverityBadge, createSpan } from "./dom.js";
import { SEVERITIES, collectFindings, countBySeverity } from "./report.js";
import { formatCount, formatNumber, formatSource } from "./text.js";
/** @import { Report, ReportFile } from "./report.js" */

const NOTICES_PER_PAGE = 10;

/** @param {ReportFile[]} files */
export function formatTotals(files) {
  const counts = countBySeverity(collectFindings(files));
  const undecidedCount = files.reduce((sum, file) => sum + file.undecided_count, 0);
  return SEVERITIES.map((severity) => formatCount(counts[severity], severity)).join(", ") +
    (undecidedCount > 0 ? `; ${formatCount(undecidedCount, "function")} undecided` : "");
}

/** @param {Report} report */
export function formatRunTotals(report) {
  return [
    formatTotals(report.files),
    report.baselined_count && `${formatNumber(report.baselined_count)} in the baseline`,
    report.resolved_count && `${formatNumber(report.resolved_count)} resolved since the baseline`,
    report.excepted_count && `${formatNumber(report.excepted_count)} excepted`,
    report.ignored_file_count && `${formatCount(report.ignored_file_count, "other file")} ignored`,
  ].filter(Boolean).join("; ");
}

/** @param {Report} report */
export function createNoticePanel({ notices }) {
  const list = createElement("ul");
  return notices.length > 0 && createPanel("notices", "Notices", [
    list,
    appendPaginated(list, notices, NOTICES_PER_PAGE, ({ severity, kind, source, message }) => createElement("li", {}, [
      createSeverityBadge(severity, kind), " ", source && createSpan("mono", `${formatSource(source)}: `), message,
    ])),
  ]);
}
