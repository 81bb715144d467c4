// @ts-check
// Figures as text. What is unknown never reads as a number.

export const UNKNOWN = "unknown";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const clocks = [undefined, /** @type {const} */ ("2-digit")].map(
  (second) => new Intl.DateTimeFormat("en-GB", { hour: "2-digit", minute: "2-digit", second }),
);
const days = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });
const dates = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });

/** @typedef {number | null | undefined} Figure */

/** @param {Figure} value */
export function count(value) {
  return typeof value === "number" ? whole.format(value) : UNKNOWN;
}

/** @param {Figure} value */
export function roughly(value) {
  return typeof value === "number" ? compact.format(value) : UNKNOWN;
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {Figure} value */
export function bytes(value) {
  if (typeof value !== "number") return UNKNOWN;
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  const power = units.findLastIndex((_, power) => power === 0 || value >= 0.9995 * 1000 ** power);
  return `${rounded.format(value / 1000 ** power)} ${units[power]}`;
}

/** @param {Figure} value */
export function byteRate(value) {
  return typeof value === "number" ? `${bytes(value)}/s` : UNKNOWN;
}

/** @param {Figure} ms */
export function duration(ms) {
  if (typeof ms !== "number") return UNKNOWN;
  if (ms > 0 && ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 10_000) return `${Math.round(ms / 100) / 10} s`;
  const seconds = Math.floor(ms / 1000);
  const parts = [
    Math.floor(seconds / 86_400),
    Math.floor(seconds / 3600) % 24,
    Math.floor(seconds / 60) % 60,
    seconds % 60,
  ];
  const first = parts.findIndex((part) => part > 0);
  const named = ["d", "h", "min", "s"].map(
    (unit, position) => parts[position] && `${parts[position]} ${unit}`,
  );
  return named
    .slice(first, first + 2)
    .filter(Boolean)
    .join(" ");
}

/** @param {Figure} ms */
export function ago(ms) {
  return typeof ms !== "number" ? UNKNOWN : ms < 1000 ? "just now" : `${duration(ms - (ms % 1000))} ago`;
}

/** @param {number} atMs */
export function clock(atMs, hasSeconds = true) {
  return clocks[Number(hasSeconds)].format(atMs);
}

/**
 * The time of day, with the day unless that is the one of `nowMs`.
 * @param {number} atMs
 * @param {number} nowMs
 */
export function moment(atMs, nowMs) {
  const day = days.format(atMs);
  return day === days.format(nowMs) ? clock(atMs) : `${day} ${clock(atMs)}`;
}

/** @param {number | null} atMs */
export function date(atMs) {
  // A clock that is far out would make the formatter throw.
  return atMs === null || Number.isNaN(new Date(atMs).getTime()) ? UNKNOWN : dates.format(atMs);
}

/**
 * The first names of a list of `total`.
 * @param {string[]} names
 * @param {number} total
 */
export function some(names, total) {
  return names.join(", ") + (total > names.length ? ` and ${count(total - names.length)} more` : "");
}
