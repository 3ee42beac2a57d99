// Formats numbers and names.

const COUNT_FORMAT = new Intl.NumberFormat("en-US");

/** Controls, line separators and bidi overrides, which would hide or reorder a name. */
const UNPRINTABLE_PATTERN = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

/**
 * Writes the UTF-8 bytes of each unprintable character as \xNN, as the text report does.
 * @param {string} text
 */
export function escapeUnprintable(text) {
  return text.replace(UNPRINTABLE_PATTERN, (character) =>
    Array.from(new TextEncoder().encode(character), (byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join(""));
}

/** @param {number} value */
export function formatNumber(value) {
  return COUNT_FORMAT.format(value);
}

/**
 * Such as "2,113 files".
 * @param {number} count
 * @param {string} noun
 */
export function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} byteCount */
export function formatSize(byteCount) {
  if (byteCount < 1024) return formatCount(byteCount, "byte");
  return byteCount < 1 << 20 ? `${(byteCount / 1024).toFixed(1)} KiB` : `${(byteCount / (1 << 20)).toFixed(1)} MiB`;
}

/**
 * Rounds down, so that only the whole is 100%.
 * @param {number} part
 * @param {number} total
 */
export function formatPercent(part, total) {
  const permille = total ? Math.floor((part * 1000) / total) : 0;
  return permille === 0 && part > 0 ? "<0.1%" : `${permille / 10}%`;
}

/** @param {number | bigint} value */
export function formatHex(value) {
  return `0x${value.toString(16)}`;
}

/**
 * Such as "0x1139", or ".text+0x19" in an object file.
 * @param {string | null | undefined} section
 * @param {string} address
 */
export function formatSectionAddress(section, address) {
  return section ? `${section}+${address}` : address;
}

/** @param {{file: string, line: number | null}} source */
export function formatSource(source) {
  return source.line ? `${source.file}:${source.line}` : source.file;
}

/** @param {string} path */
export function getBaseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}
