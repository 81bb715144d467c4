// @ts-check
// Each state has a word and a shape as well as a colour.

import { h, svg } from "./dom.js";

const CIRCLE = "M12 1.5a10.5 10.5 0 1 0 0 21 10.5 10.5 0 0 0 0-21z";
const TRIANGLE = "M10.3 2.9 1.2 19a2 2 0 0 0 1.7 3h18.2a2 2 0 0 0 1.7-3L13.7 2.9a2 2 0 0 0-3.4 0z";
const OCTAGON = "M7.6 1.5h8.8l6.1 6.1v8.8l-6.1 6.1H7.6l-6.1-6.1V7.6z";
const SQUARE = "M6 2h12a4 4 0 0 1 4 4v12a4 4 0 0 1-4 4H6a4 4 0 0 1-4-4V6a4 4 0 0 1 4-4z";

/** The outline of each, and the mark in it. */
const SHAPES = {
  tick: [CIRCLE, "m7.5 12.5 3 3 6-6.5"],
  alert: [TRIANGLE, "M12 9v4.5m0 4v.1"],
  cross: [OCTAGON, "m8.5 8.5 7 7m0-7-7 7"],
  pause: [SQUARE, "M9.5 8v8m5-8v8"],
  clock: [CIRCLE, "M12 7v5.5l3.5 2"],
  question: [CIRCLE, "M9.3 9.3a2.8 2.8 0 1 1 4.2 2.5c-1 .6-1.5 1-1.5 1.9m0 3.5v.1"],
  arrow: [SQUARE, "M7 12h10m-4-4 4 4-4 4"],
  back: [CIRCLE, "M17 12H7m4-4-4 4 4 4"],
  note: [CIRCLE, "M12 11.5V17m0-9.6v.1"],
};

/** @typedef {{ tone: Tone, shape: keyof typeof SHAPES, word: string }} Sign */

/** @type {Record<Condition, Sign>} */
export const CONDITIONS = {
  failed: { tone: "bad", shape: "cross", word: "Failed" },
  blocked: { tone: "bad", shape: "pause", word: "Blocked" },
  error: { tone: "bad", shape: "alert", word: "Error" },
  behind: { tone: "warn", shape: "clock", word: "Behind" },
  paused: { tone: "warn", shape: "pause", word: "Paused" },
  unknown: { tone: "quiet", shape: "question", word: "Lag unknown" },
  warning: { tone: "warn", shape: "alert", word: "Warning" },
  stopping: { tone: "info", shape: "clock", word: "Failing over" },
  preparing: { tone: "info", shape: "clock", word: "Preparing" },
  healthy: { tone: "good", shape: "tick", word: "Healthy" },
  "writing-back": { tone: "good", shape: "back", word: "Writing back" },
  stopped: { tone: "info", shape: "arrow", word: "Failed over" },
};

/** @type {Record<Tone, Sign>} */
export const TONES = {
  bad: { tone: "bad", shape: "cross", word: "Problem" },
  warn: { tone: "warn", shape: "alert", word: "Warning" },
  good: { tone: "good", shape: "tick", word: "Good" },
  info: { tone: "info", shape: "note", word: "Note" },
  quiet: { tone: "quiet", shape: "question", word: "Unknown" },
};

/** @type {Map<string | null | undefined, Sign>} */
const VERDICTS = new Map([
  ["ready", { ...TONES.good, word: "Ready to fail over" }],
  ["at-risk", { ...TONES.warn, word: "At risk" }],
  ["not-ready", { ...TONES.bad, word: "Not ready" }],
  ["failed-over", CONDITIONS.stopped],
]);

/**
 * @param {string | null | undefined} name
 * @param {boolean} onlyWritesBack
 * @returns {Sign}
 */
export function verdictSign(name, onlyWritesBack) {
  if (name === "ready" && onlyWritesBack) return { ...TONES.good, word: "Ready to switch back" };
  return VERDICTS.get(name) ?? { ...TONES.quiet, word: "Readiness unknown" };
}

/**
 * @param {Sign} sign
 * @param {boolean} standsAlone No word is beside it, so it tells a screen reader its own.
 */
export function icon(sign, standsAlone = false) {
  const [outline, mark] = SHAPES[sign.shape];
  const label = standsAlone ? { role: "img", "aria-label": sign.word } : { "aria-hidden": true };
  return svg(
    "svg",
    { class: `icon ${sign.tone}`, viewBox: "0 0 24 24", ...label },
    svg("path", { d: outline }),
    svg("path", { d: mark, class: "mark" }),
  );
}

/** @param {Sign} sign */
export function badge(sign, word = sign.word) {
  return h(`span.badge.${sign.tone}`, {}, icon(sign), word);
}
