// @ts-check
// Lag and throughput: each figure as it is now, above its history.

import { chooses, chosen } from "./choices.js";
import { h, svg } from "./dom.js";
import { UNKNOWN, byteRate, bytes, clock, count, counted, duration, roughly } from "./format.js";

const MINUTE_MS = 60_000;
const START_MS = 20_000;
const RANGES = { "15m": "15 min", "2h": "2 h", "24h": "24 h" };
/** Spans of the time axis, each with the step of its labels, in minutes. A young node gets a short one. */
const SPANS = [
  [3, 1],
  [4, 1],
  [5, 1],
  [8, 2],
  [15, 5],
  [45, 15],
  [120, 30],
  [360, 120],
  [720, 180],
  [1440, 360],
];
/** Tops of the axis of lag whose halves are round too, in seconds. */
const LAG_TOPS = [1, 2, 4, 10, 20, 40, 60, 120, 240, 600, 1200, 2400, 3600, 7200, 14_400, 43_200, 86_400];

/**
 * @typedef {object} Series
 * @property {string} id
 * @property {string} title
 * @property {1 | 2 | 3} column Its place in a point.
 * @property {(value: number | null | undefined) => string} format
 * @property {(highest: number) => number} top
 */

/** @param {number} highest */
function roundUp(highest) {
  const power = 10 ** Math.floor(Math.log10(highest));
  return power * ([1, 2, 3, 4, 6, 8].find((factor) => factor * power >= highest) ?? 10);
}

/** @param {number} ms */
function lagTop(ms) {
  return 1000 * (LAG_TOPS.find((top) => top * 1000 >= ms) ?? 86_400 * roundUp(ms / 86_400_000));
}

/** @type {Series[]} */
const SERIES = [
  { id: "lag", title: "Lag in time", column: 1, format: duration, top: lagTop },
  {
    id: "backlog",
    title: "Lag in records",
    column: 2,
    format: roughly,
    top: (top) => roundUp(Math.max(top, 10)),
  },
  {
    id: "throughput",
    title: "Throughput",
    column: 3,
    format: byteRate,
    top: (top) => roundUp(Math.max(top, 1000)),
  },
];

/** @param {Mirror} mirror */
function axis({ history, spanMs }) {
  const filledMs = Math.min(spanMs, history[0]?.[0] ?? 0);
  const [span, step] = SPANS.find(([span]) => span * MINUTE_MS >= filledMs) ?? SPANS[SPANS.length - 1];
  return { spanMs: span * MINUTE_MS, stepMs: step * MINUTE_MS };
}

/**
 * The position of the point that is nearest to an age.
 * @param {Point[]} history
 * @param {number} ageMs
 */
function nearest(history, ageMs) {
  const distances = history.map(([age]) => Math.abs(age - ageMs));
  return distances.indexOf(Math.min(...distances));
}

/**
 * The time under the pointer.
 * @param {Status} status
 * @param {number} fraction Of the plot's width, from the left.
 */
export function timeAt({ atMs, mirror }, fraction) {
  return mirror && atMs - (1 - fraction) * axis(mirror).spanMs;
}

/**
 * The time of a point some steps from the cursor.
 * @param {Status} status
 * @param {number | null} cursorMs
 * @param {number} steps
 */
export function timeBeside({ atMs, mirror }, cursorMs, steps) {
  const history = mirror?.history ?? [];
  const position = nearest(history, atMs - (cursorMs ?? atMs)) + steps;
  return atMs - (history[Math.max(0, Math.min(history.length - 1, position))]?.[0] ?? 0);
}

/**
 * @param {Status} status
 * @param {Mirror} mirror
 * @param {number | null} cursorMs
 */
export function charts({ atMs }, mirror, cursorMs) {
  const range = Object.hasOwn(RANGES, chosen("range")) ? chosen("range") : "15m";
  const buttons = Object.entries(RANGES).map(([name, label]) =>
    h("button", { ...chooses({ range: name }), "aria-pressed": String(name === range) }, label),
  );
  const pointed = cursorMs === null ? undefined : mirror.history[nearest(mirror.history, atMs - cursorMs)];
  const figures = currentFigures(mirror.totals);
  const chart = (/** @type {Series} */ series, /** @type {number} */ position) => {
    const [value, remark] = figures[position];
    const reading = pointed && `${series.format(pointed[series.column])} at ${clock(atMs - pointed[0])}`;
    return h(
      "figure.chart",
      { id: series.id },
      h(
        "figcaption",
        {},
        h("h2", {}, series.title),
        h(`p.now.${value === UNKNOWN ? "unknown" : ""}`, {}, value),
        h(`p.remark.${reading ? "reading" : ""}`, {}, reading ?? remark),
      ),
      plot(series, mirror, atMs, pointed),
    );
  };
  return h(
    "section.card.charts",
    { key: "charts", "aria-label": "Lag and throughput" },
    h("div.ranges", { role: "group", "aria-label": "Time range" }, buttons),
    SERIES.map(chart),
  );
}

/**
 * The figure of each series, with a remark.
 * @param {Totals} totals
 */
function currentFigures({ lag, copyingLag, copyingCount, conditions, partitionCount, rate }) {
  const throughput = [
    byteRate(rate?.bytes),
    rate ? `${roughly(rate.records)} records/s` : "not measured yet",
  ];
  if (lag) {
    const size = lag.bytes ? `about ${bytes(lag.bytes)}` : "in all partitions";
    return [[duration(lag.ms), "of the slowest partition"], [count(lag.records), size], throughput];
  }
  if (copyingLag) {
    const where = `in the ${counted(copyingCount, "partition")} being copied`;
    return [
      [UNKNOWN, `${duration(copyingLag.ms)} ${where}`],
      [UNKNOWN, `${count(copyingLag.records)} ${where}`],
      throughput,
    ];
  }
  const value = (conditions.stopped ?? 0) === partitionCount ? "–" : UNKNOWN;
  const why = copyingCount > 0 ? "the source's end is not known" : "nothing is being copied";
  return [[value, why], [value, why], throughput];
}

/**
 * @param {Series} series
 * @param {Mirror} mirror
 * @param {number} nowMs
 * @param {Point | undefined} pointed
 */
function plot({ id, title, column, format, top: topOf }, mirror, nowMs, pointed) {
  const { spanMs, stepMs } = axis(mirror);
  const { history } = mirror;
  // A mirror's first seconds have no figures, which is no outage.
  const firstKnownMs = history.find((point) => point[column] !== null)?.[0] ?? -Infinity;
  const isSlowStart = (history[0]?.[0] ?? 0) - firstKnownMs > START_MS;
  const points = history.filter(([ageMs]) => ageMs <= spanMs && (isSlowStart || ageMs <= firstKnownMs));
  const known = points.flatMap((point) => point[column] ?? []);
  const top = topOf(Math.max(0, ...known));
  const x = (/** @type {number} */ ageMs) => Math.round(10_000 * (1 - ageMs / spanMs)) / 100;
  const y = (/** @type {number} */ value) => Math.round(10_000 * (1 - value / top)) / 100;

  const lines = { area: "", whole: "", partial: "" };
  /** @type {[from: number, to: number][]} */
  const gaps = [];
  points.forEach((point, position) => {
    const before = points[position - 1] ?? point;
    const [value, earlier, from, to] = [point[column], before[column], x(before[0]), x(point[0])];
    if (value === null || earlier === null) {
      const last = gaps.at(-1);
      if (last?.[1] === from) last[1] = to;
      else gaps.push([from, to]);
    }
    if (value === null) return;
    const kind = column !== 3 && point[5] ? "partial" : "whole";
    const start = earlier === null ? `${to} ${y(value)}` : `${from} ${y(earlier)}`;
    // An unbroken path lets its dashes run on.
    lines[kind] += `${lines[kind].endsWith(`L${start}`) ? "" : `M${start}`}L${to} ${y(value)}`;
    if (earlier !== null && kind === "whole") lines.area += `M${start}L${to} ${y(value)}V100H${from}Z`;
  });

  const ticks = [];
  const zoneMs = new Date(nowMs).getTimezoneOffset() * MINUTE_MS;
  for (let ageMs = (nowMs - zoneMs) % stepMs; x(ageMs) > 5; ageMs += stepMs) {
    if (x(ageMs) < 95)
      ticks.push(
        svg(
          "text",
          { class: "time", x: `${x(ageMs)}%`, y: "100%", dy: "1.4em" },
          clock(nowMs - ageMs, false),
        ),
      );
  }
  const highest = known.length > 0 ? Math.max(...known) : null;
  const label = `${title} over ${duration(spanMs)}, at most ${format(highest)}. The arrow keys read single values.`;
  const pointedValue = pointed?.[column];
  return h(
    "div.plot",
    { tabindex: 0, role: "img", "aria-label": label },
    svg(
      "svg",
      { "aria-hidden": true },
      svg(
        "pattern",
        {
          id: `${id}-hatch`,
          width: 7,
          height: 7,
          patternUnits: "userSpaceOnUse",
          patternTransform: "rotate(45)",
        },
        svg("path", { class: "hatch", d: "M1 0V7" }),
      ),
      [0, top / 2, top].map((value) => [
        svg("line", { class: "rule", x1: 0, x2: "100%", y1: `${y(value)}%`, y2: `${y(value)}%` }),
        svg("text", { class: "scale", x: -8, y: `${y(value)}%` }, value ? format(value) : "0"),
      ]),
      ticks,
      gaps.map(([from, to]) => [
        svg("rect", {
          class: "gap",
          x: `${from}%`,
          width: `${to - from}%`,
          height: "100%",
          fill: `url(#${id}-hatch)`,
        }),
        to - from > 22 && svg("text", { class: "gap-label", x: `${(from + to) / 2}%`, y: "27%" }, "no data"),
      ]),
      svg(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        Object.entries(lines).map(([kind, d]) => svg("path", { class: kind, d })),
      ),
      pointed &&
        svg("line", { class: "cursor", x1: `${x(pointed[0])}%`, x2: `${x(pointed[0])}%`, y1: 0, y2: "100%" }),
      pointed &&
        typeof pointedValue === "number" &&
        svg("circle", { cx: `${x(pointed[0])}%`, cy: `${y(pointedValue)}%`, r: 4 }),
    ),
  );
}
