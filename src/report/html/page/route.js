// The fragment of the URL selects the view, so links and the browser's history work.
import { createElement } from "./dom.js";
/** @import { Child } from "./dom.js" */
/** @import { Finding, Report, ReportFile } from "./report.js" */

/** @typedef {{file?: ReportFile, finding?: Finding, address?: string}} Route Without a file, the overview. */

/** @param {Route} route */
export function formatRoute({ file, finding, address }) {
  const parameters = new URLSearchParams();
  if (file) parameters.set("file", String(file.index));
  if (finding) parameters.set("finding", String(finding.index));
  if (address) parameters.set("at", address);
  return `#${parameters}`;
}

/**
 * @param {Report} report
 * @returns {Route}
 */
export function parseRoute(report) {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const file = hasOverview(report) ? report.files[Number(parameters.get("file") ?? -1)] : report.files[0];
  return {
    file,
    finding: file?.findings[Number(parameters.get("finding") ?? -1)],
    address: parameters.get("at") ?? undefined,
  };
}

/**
 * A report on one binary consists of that file's view.
 * @param {Report} report
 */
export function hasOverview(report) {
  return report.files.length !== 1 || report.cores.length > 0 || report.profiles.length > 0;
}

/**
 * @param {Route} route
 * @param {Child[]} children
 * @param {string} className
 */
export function createLink(route, children, className = "") {
  return createElement("a", { href: formatRoute(route), class: className }, children);
}
