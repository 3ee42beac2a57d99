// The data that report_data.c writes. Properties in camelCase, `index`, and references are added by loadReport.
import { getElement } from "./dom.js";

/**
 * @typedef {"error" | "warning" | "note"} Severity
 * @typedef {{file: string, line: number | null}} Source
 * @typedef {{sample_count: number, broken_unwind_size: number, affected_size: number}} Impact
 * @typedef {Record<string, {covered: number, total: number} | null>} CoverageByMetric
 * @typedef {{name: string, label: string, group: string, base: string}} Metric
 *
 * @typedef {object} Finding
 * @property {string} message
 * @property {string} [address] As nm prints it.
 * @property {string} [address_section]
 * @property {string} [model_address] If it differs from `address`, as in an object file.
 * @property {number} [size]
 * @property {string} [function]
 * @property {string} [symbol] If it differs from `function`.
 * @property {string} [unit]
 * @property {Source} [source]
 * @property {string} [section]
 * @property {string | null} [offset]
 * @property {boolean} [is_repairable]
 * @property {number} [sample_count]
 * @property {string[]} [related_locations]
 * @property {string[]} [fix_steps]
 * @property {string[]} [evidence]
 * @property {number} index In the findings of its file.
 * @property {ReportFile} file
 * @property {Cause} cause
 * @property {string} rule
 * @property {Severity} severity
 *
 * @typedef {object} Cause
 * @property {string} rule
 * @property {Severity} severity
 * @property {string | null} toolchain
 * @property {string} help
 * @property {string} summary
 * @property {string} meaning
 * @property {string} breaks
 * @property {string} fix
 * @property {Impact} impact
 * @property {{file_index: number, impact: Impact, findings: Finding[]}[]} members
 *
 * @typedef {object} ReportFile
 * @property {string} path
 * @property {string | null} arch
 * @property {string | null} build_id
 * @property {string | null} debug_file
 * @property {string | null} error
 * @property {number} code_size
 * @property {string[]} producers
 * @property {string[]} loaded_by With --dependencies.
 * @property {CoverageByMetric} coverage
 * @property {number} undecided_count
 * @property {{rule: string, reason: string}[]} skipped
 * @property {{rule: string, reason: string, count: number}[]} excused
 * @property {string} text What --fix, --at and --by-unit print.
 * @property {number} index
 * @property {Finding[]} findings
 *
 * @typedef {{path: string, impact: Impact, members: {file_index: number, impact: Impact}[]}} Package
 *
 * @typedef {object} Call As in --format json.
 * @property {string | null} module
 * @property {string | null} address
 * @property {string | null} [address_section]
 * @property {string | null} function
 * @property {Source | null} source
 * @property {{function: string | null, source: Source | null, called_at: Source | null}[]} inlined
 *
 * @typedef {Call & FrameDetails} Frame
 * @typedef {object} FrameDetails
 * @property {number} number
 * @property {string} pc
 * @property {Call[]} tail_calls Between this frame and the one before it.
 * @property {string} found_by
 * @property {boolean} guessed
 * @property {boolean} signal_frame
 * @property {string[]} findings
 *
 * @typedef {object} Thread As in --format json.
 * @property {number} tid
 * @property {boolean} complete
 * @property {boolean} repaired
 * @property {{frame: number, message: string} | null} broken
 * @property {{frame: number, message: string} | null} lost
 * @property {{frame: number, length: number, rounds: number}[]} folds
 * @property {Frame[]} frames
 *
 * @typedef {{diagnosis: string, file_indexes: number[], module_indexes: number[], details: [{threads: Thread[]}]}} Core
 *
 * @typedef {{name: string | null, module: string | null}} ProfileFunction
 *
 * @typedef {object} Profile
 * @property {string} path
 * @property {number} sample_count
 * @property {number} broken_count
 * @property {number} repaired_count
 * @property {number} truncated_count
 * @property {number} required_stack_size For the truncated samples; or 0.
 * @property {ProfileFunction[]} functions
 * @property {{function_index: number, address: string, message: string, sample_count: number}[]} breaks
 * @property {{sample_count: number, function_indexes: number[], repaired_depths: number[]}[]} stacks Outermost first.
 *
 * @typedef {object} Report
 * @property {0 | 1 | 2} status
 * @property {string} version
 * @property {number} excepted_count
 * @property {number} baselined_count
 * @property {number} resolved_count
 * @property {number} ignored_file_count
 * @property {{kind: string, severity: Severity, source: Source | null, message: string}[]} notices
 * @property {string} comparison What --compare prints.
 * @property {Metric[]} metrics
 * @property {ReportFile[]} files
 * @property {Cause[]} causes Ranked.
 * @property {Package[]} packages Ranked.
 * @property {Core[]} cores
 * @property {Profile[]} profiles
 */

/** @type {Severity[]} */
export const SEVERITIES = ["error", "warning", "note"];

/**
 * @param {HTMLElement} element Holds zlib-compressed JSON in base64.
 * @returns {Promise<unknown>}
 */
export function readPayload(element) {
  const binary = atob(element.textContent);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

export async function loadReport() {
  const report = /** @type {Report} */ (await readPayload(getElement("report-data", HTMLScriptElement)));
  report.files.forEach((file, index) => Object.assign(file, { index, findings: [] }));
  for (const cause of report.causes) {
    for (const member of cause.members) {
      const file = report.files[member.file_index];
      for (const finding of member.findings) {
        finding.index = file.findings.push(finding) - 1;
        finding.file = file;
        finding.cause = cause;
        finding.rule = cause.rule;
        finding.severity = cause.severity;
      }
    }
  }
  return report;
}

/** @param {{findings: Finding[]}[]} groups */
export function collectFindings(groups) {
  /** @type {Finding[]} */
  const findings = [];
  for (const group of groups) group.findings.forEach((finding) => findings.push(finding));
  return findings;
}

/** @param {Finding[]} findings */
export function countBySeverity(findings) {
  const counts = { error: 0, warning: 0, note: 0 };
  for (const finding of findings) counts[finding.severity]++;
  return counts;
}
