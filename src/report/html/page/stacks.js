// The stacks of a core or a process.
import {
  appendPaginated, createCell, createDisclosure, createElement, createPanel, createPreformatted, createSeverityBadge,
  createSpan, createTable,
} from "./dom.js";
import { createLink } from "./route.js";
import { formatCount, formatNumber, formatSectionAddress, formatSource, getBaseName } from "./text.js";
/** @import { Filter } from "./filter.js" */
/** @import { Call, Core, Finding, Frame, Report, ReportFile, Source, Thread } from "./report.js" */

const STACKS_PER_PAGE = 20;
const MAX_LISTED_THREAD_IDS = 4;

/**
 * The last finding of `rule` that starts at or below `address`, or else its first.
 * @param {ReportFile} file
 * @param {string} rule
 * @param {string | null} address
 */
function findFindingBelow(file, rule, address) {
  const candidates = file.findings.filter((finding) => finding.rule === rule);
  return candidates.findLast((finding) => address && finding.address && BigInt(finding.address) <= BigInt(address)) ??
    candidates.at(0);
}

/** @param {Source | null} source */
function createSourceSpan(source) {
  return source && createElement("span", { class: "muted", title: formatSource(source) }, [` ${getBaseName(formatSource(source))}`]);
}

/** @param {Call} frame */
function createFunctionLines(frame) {
  const outerSource = frame.inlined.length > 0 ? frame.inlined[frame.inlined.length - 1].called_at : frame.source;
  return [...frame.inlined, { function: frame.function, source: outerSource }].map((call, index) => createElement("div", {}, [
    index > 0 && createSpan("muted", "inlined into "), createElement("b", {}, [call.function ?? "??"]), createSourceSpan(call.source),
  ]));
}

/**
 * @param {Call} call
 * @param {ReportFile} module
 */
function createAddressLink(call, module) {
  const address = formatSectionAddress(call.address_section, call.address ?? "");
  return createLink({ file: module, address }, [`${getBaseName(module.path)}:${address}`]);
}

/**
 * @param {Call} call
 * @param {ReportFile | undefined} module
 */
function createTailCallRow(call, module) {
  return createElement("tr", {}, [
    createCell(""),
    createCell("mono function", ...createFunctionLines(call)),
    createCell("mono", module && createAddressLink(call, module)),
    createCell("tags", createSpan("badge", "tail call")),
  ]);
}

/**
 * @param {Frame} frame
 * @param {ReportFile | undefined} module
 * @param {ReportFile} coreFile Has the findings of a frame outside all modules.
 * @param {Set<Finding>} taggedFindings A finding about a whole file is shown only at its first frame.
 */
function createFrameRow(frame, module, coreFile, taggedFindings) {
  const tags = frame.findings.flatMap((rule) => {
    const finding = findFindingBelow(module ?? coreFile, rule, frame.address);
    if (!finding || taggedFindings.has(finding)) return [];
    if (!finding.address) taggedFindings.add(finding);
    return createLink({ file: finding.file, finding }, [createSeverityBadge(finding.severity, rule)]);
  });
  return createElement("tr", { class: "frame" }, [
    createCell("number muted", `#${frame.number}`),
    createCell("mono function", ...(frame.signal_frame ? ["<signal handler called>"] : createFunctionLines(frame))),
    createCell("mono", module ? createAddressLink(frame, module) : frame.pc),
    createCell("tags",
      frame.found_by === "code" && createSpan("badge repaired", "↻ found from the code"),
      frame.guessed && createSpan("badge", "? guessed"),
      ...tags),
  ]);
}

/**
 * The rows that follow frame `index`.
 * @param {Thread} thread
 * @param {number} index
 */
function createRemarkRows({ broken, lost, folds, frames }, index) {
  const fold = folds.find(({ frame, length }) => frame + length === index + 1);
  const omittedCount = (frames[index + 1]?.number ?? 0) - frames[index].number - 1;
  return [
    broken?.frame === index && ["break", `✕ The stack breaks here: ${broken.message}`],
    lost?.frame === index && ["break", `✕ Machine code analysis cannot unwind further: ${lost.message}`],
    fold ? ["muted", `Recursion: ${formatNumber(fold.rounds)} rounds of the ${formatCount(fold.length, "frame")} above`]
      : omittedCount > 0 && ["muted", `${formatCount(omittedCount, "frame")} omitted`],
  ].flatMap((remark) => (remark ? createElement("tr", { class: remark[0] }, [createElement("td", { colspan: "4" }, [remark[1]])]) : []));
}

/** @param {Thread[]} threads Those with one stack. */
function createStackSummary(threads) {
  const [thread] = threads;
  const ids = threads.slice(0, MAX_LISTED_THREAD_IDS).map(({ tid }) => tid).join(", ");
  const omittedCount = threads.length - MAX_LISTED_THREAD_IDS;
  const title = `${threads.length > 1 ? "Threads" : "Thread"} ${ids}${omittedCount > 0 ? ` and ${formatNumber(omittedCount)} more` : ""}`;
  return [
    createElement("b", {}, [title]), " ",
    thread.complete ? createSpan("badge passed", "✓ complete") : createSeverityBadge("error", "broken"), " ",
    thread.repaired && createSpan("badge repaired", "↻ repaired"), " ",
    createSpan("muted mono", thread.frames.find((frame) => frame.function)?.function),
  ];
}

/**
 * @param {Report} report
 * @param {Core} core
 * @param {Filter} filter
 */
export function createCorePanel(report, core, filter) {
  const coreFile = report.files[core.file_indexes[0]];
  const modulesByPath = new Map(core.module_indexes.map((index) => [report.files[index].path, report.files[index]]));
  const threads = core.details[0].threads.filter(({ frames }) =>
    filter.matchesText([coreFile.path, ...frames.flatMap((frame) => [frame.function, frame.module, frame.source?.file])]));
  const groups = Map.groupBy(threads, ({ frames, complete }) => `${complete} ${frames.map(({ pc }) => pc).join()}`);
  const list = createElement("div");
  const moreButton = appendPaginated(list, [...groups.values()], STACKS_PER_PAGE, (group, groupIndex) =>
    createDisclosure("stack", createStackSummary(group), () => {
      const taggedFindings = new Set();
      const rows = group[0].frames.flatMap((frame, index) => [
        ...frame.tail_calls.map((call) => createTailCallRow(call, modulesByPath.get(call.module ?? ""))),
        createFrameRow(frame, modulesByPath.get(frame.module ?? ""), coreFile, taggedFindings),
        ...createRemarkRows(group[0], index),
      ]);
      return [createTable([">Frame", "Function", "Module", "Remarks"], createElement("tbody", {}, rows))];
    }, groupIndex === 0));
  const duplicates = core.file_indexes.slice(1).map((index) => report.files[index]);
  return createPanel("core", `Stacks of ${coreFile.path}`, [
    duplicates.length > 0 && createDisclosure("duplicates", [`${formatCount(duplicates.length, "other core")} with the same stack`],
      () => duplicates.map((file) => createElement("div", {}, [createLink({ file }, [file.path])]))),
    createPreformatted(core.diagnosis.trimEnd().split("\n")),
    list,
    moreButton,
  ]);
}
