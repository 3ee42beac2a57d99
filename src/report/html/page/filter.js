// The search text, severities and rule that select findings.
/** @import { Finding, ReportFile, Severity } from "./report.js" */

export class Filter {
  /** @type {string[]} */
  #words;

  /**
   * @param {string} query Each of its words must occur, in any letter case.
   * @param {Severity[]} hiddenSeverities
   * @param {string} rule Or "" for all.
   */
  constructor(query, hiddenSeverities, rule) {
    this.#words = query.toLowerCase().split(/\s+/).filter(Boolean);
    this.hiddenSeverities = hiddenSeverities;
    this.rule = rule;
  }

  get hasQuery() {
    return this.#words.length > 0;
  }

  get isActive() {
    return this.hasQuery || this.hiddenSeverities.length > 0 || this.rule !== "";
  }

  /** @param {(string | null | undefined)[]} fields */
  matchesText(fields) {
    if (!this.hasQuery) return true;
    const text = fields.join("\n").toLowerCase();
    return this.#words.every((word) => text.includes(word));
  }

  /** @param {Finding} finding */
  matchesFinding(finding) {
    if (this.hiddenSeverities.includes(finding.severity) || (this.rule && finding.rule !== this.rule)) return false;
    return !this.hasQuery || this.matchesText([
      finding.rule, finding.message, finding.function, finding.symbol, finding.address, finding.unit,
      finding.source?.file, finding.file.path, finding.cause.toolchain,
    ]);
  }

  /**
   * A file without a matching finding is found by its path, unless a rule or a severity is selected.
   * @param {ReportFile} file
   */
  matchesPath(file) {
    return !this.rule && this.hiddenSeverities.length === 0 && this.matchesText([file.path]);
  }
}
