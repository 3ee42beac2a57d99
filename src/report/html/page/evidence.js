// Everything that is known about one finding.
import {
  createDefinitionList, createDisclosure, createElement, createPreformatted, createSeverityBadge, createSpan,
} from "./dom.js";
import { formatCount, formatSectionAddress, formatSource, getBaseName } from "./text.js";
/** @import { Child } from "./dom.js" */
/** @import { Cause, Finding } from "./report.js" */

/** @param {Finding} finding */
export function formatFindingAddress({ address, address_section }) {
  return address ? formatSectionAddress(address_section, address) : "";
}

/**
 * Marks up the `code` in a rule's documentation.
 * @param {string} text
 */
function createProse(text) {
  return createElement("span", {}, text.split("`").map((part, index) => (index % 2 ? createElement("code", {}, [part]) : part)));
}

/**
 * @param {Cause} cause
 * @param {Finding[]} findings
 */
export function createRemedy(cause, findings) {
  const isRepairable = !cause.help.includes("--fix ") && findings.some((finding) => finding.is_repairable);
  return createSpan("remedy", createElement("b", {}, ["Fix: "]), cause.help, isRepairable && "; or repair the file with --fix");
}

/** @param {string[] | undefined} lines */
function createListing(lines) {
  const getLineClass = (/** @type {string} */ line) => (/^\s*[>^]/.test(line) ? "marked" : "");
  return lines && createPreformatted(lines, getLineClass);
}

/**
 * @param {Finding} finding
 * @returns {Child[]}
 */
export function createEvidence(finding) {
  const { cause } = finding;
  const position = [finding.section, finding.offset].filter(Boolean).join("+");
  return [
    createElement("p", { class: "totals" }, [
      createSeverityBadge(finding.severity, finding.rule),
      finding.function && createElement("b", { class: "function mono" }, [finding.function]),
      finding.source && createSpan("muted mono", getBaseName(formatSource(finding.source))),
    ]),
    createElement("p", { class: "message" }, [finding.message]),
    createListing(finding.related_locations),
    createListing(finding.evidence),
    finding.address && !finding.evidence && createElement("p", { class: "muted" }, [
      "The page has no listing for this finding. Try ",
      createElement("code", {}, [`dwlint --show-code --at ${formatFindingAddress(finding)}`]), " on this file.",
    ]),
    createElement("p", {}, [createRemedy(cause, [finding])]),
    createListing(finding.fix_steps),
    createDefinitionList([
      ["Symbol", finding.symbol],
      ["Address", finding.address && `${formatFindingAddress(finding)}, ${formatCount(finding.size ?? 0, "byte")}`],
      ["Source", finding.source && formatSource(finding.source)],
      ["Unit", finding.unit],
      ["Encoded at", position],
      ["Toolchain", cause.toolchain],
      ["Breaks", finding.sample_count ? formatCount(finding.sample_count, "sample") : null],
    ]),
    createDisclosure("explanation", [`About ${finding.rule}`], () => [
      createElement("p", {}, [createProse(cause.meaning)]),
      createElement("p", {}, [createElement("b", {}, ["What breaks: "]), createProse(cause.breaks)]),
      createElement("p", {}, [createElement("b", {}, ["How to fix it: "]), createProse(cause.fix)]),
    ]),
  ];
}
