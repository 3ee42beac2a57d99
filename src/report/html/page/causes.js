// The ranked causes, each with its findings.
import { appendPaginated, createDisclosure, createElement, createSeverityBadge, createSpan } from "./dom.js";
import { createRemedy, formatFindingAddress } from "./evidence.js";
import { collectFindings } from "./report.js";
import { createLink } from "./route.js";
import { formatCount, formatNumber, formatSize, getBaseName } from "./text.js";
/** @import { Child } from "./dom.js" */
/** @import { Filter } from "./filter.js" */
/** @import { Cause, Finding, Impact, Report, ReportFile } from "./report.js" */

const FINDINGS_PER_PAGE = 8;

/**
 * @typedef {object} CauseMatch
 * @property {Cause} cause
 * @property {Finding[]} findings Those that pass the filter.
 * @property {Impact} impact Of all findings in the selected files.
 * @property {number} totalCount
 * @property {number} fileCount
 */

/**
 * @param {Report} report
 * @param {Filter} filter
 * @param {ReportFile} [file] By default, all files.
 * @returns {CauseMatch[]}
 */
export function matchCauses(report, filter, file) {
  return report.causes.flatMap((cause) => {
    const members = cause.members.filter((member) => !file || member.file_index === file.index);
    const allFindings = collectFindings(members);
    const findings = filter.isActive ? allFindings.filter((finding) => filter.matchesFinding(finding)) : allFindings;
    if (findings.length === 0) return [];
    const impact = file ? members[0].impact : cause.impact;
    return { cause, findings, impact, totalCount: allFindings.length, fileCount: members.length };
  });
}

/**
 * @param {Finding} finding
 * @param {boolean} showsFile
 */
function createFindingRow(finding, showsFile) {
  const location = [showsFile && getBaseName(finding.file.path), formatFindingAddress(finding)].filter(Boolean).join(":");
  return createElement("li", {}, [createLink({ file: finding.file, finding }, [
    location && createSpan("location mono", location),
    finding.function && createSpan("function mono", finding.function),
    createSpan("message muted", finding.message),
  ], "finding")]);
}

/**
 * @param {CauseMatch} match
 * @returns {Child[]}
 */
function createCauseSummary({ cause, findings, impact, totalCount, fileCount }) {
  const count = (findings.length < totalCount ? `${formatNumber(findings.length)} of ` : "") + formatCount(totalCount, cause.severity);
  return [
    createSpan("heading",
      createElement("b", {}, [cause.summary]), " ", createSpan("rule mono", cause.rule)),
    createSpan("totals",
      createSeverityBadge(cause.severity, count),
      cause.toolchain && createSpan("badge toolchain", cause.toolchain),
      impact.sample_count > 0 && createSpan("", formatCount(impact.sample_count, "sample")),
      fileCount > 1 && createSpan("", formatCount(fileCount, "file")),
      impact.affected_size > 0 && createSpan("", `${formatSize(impact.affected_size)} of code`)),
    createRemedy(cause, findings),
  ];
}

/**
 * @param {CauseMatch[]} matches
 * @param {Filter} filter
 * @param {boolean} showsFiles
 * @param {Finding} [selected] Its cause is expanded; by default the first.
 */
export function createCauseList(matches, filter, showsFiles, selected) {
  if (matches.length === 0) {
    return createElement("p", { class: "empty" }, [filter.isActive ? "No finding matches the filters." : "✓ No findings."]);
  }
  return createElement("div", {}, matches.map((match, index) => {
    const isOpen = (selected ? selected.cause === match.cause : index === 0 && !showsFiles) || filter.hasQuery;
    return createDisclosure(`cause ${match.cause.severity}`, createCauseSummary(match), () => {
      const list = createElement("ul");
      return [list, appendPaginated(list, match.findings, FINDINGS_PER_PAGE, (finding) => createFindingRow(finding, showsFiles))];
    }, isOpen);
  }));
}
