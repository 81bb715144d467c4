// @ts-check
// Asks the node for its status again and again, and shows it for as long as it is current.

import { charts, timeAt, timeBeside } from "./charts.js";
import { choose, chosen, query, readAddress } from "./choices.js";
import { h, show } from "./dom.js";
import { failovers } from "./failovers.js";
import { noAnswer, noMirror, notices, topBar } from "./frame.js";
import { overview } from "./overview.js";
import { events, groups, syncs } from "./panels.js";
import { verdictSign } from "./signs.js";
import { topics } from "./topics.js";

const REFRESH_MS = 2000;
const HIDDEN_REFRESH_MS = 30_000;
const TYPING_MS = 150;
/** Above the longest that a node waits for its own sample. */
const PATIENCE_MS = 8000;

const root = /** @type {HTMLElement} */ (document.getElementById("page"));
const announcement = /** @type {HTMLElement} */ (document.getElementById("announcement"));

/** @type {Status | null} */
let status = null;
/** @type {string | null} Why `status` is not current. */
let silence = null;
/** @type {number | null} The time that the charts point at. */
let cursorMs = null;
let answeredAtMs = 0;
let timer = 0;
let requestCount = 0;
let shownRequest = 0;

/** @param {Status} status */
function content(status) {
  const { mirror } = status;
  const reports = failovers(status);
  if (!mirror) return [notices(status), noMirror(status), reports];
  const isOver = mirror.verdict?.name === "failed-over";
  return [
    notices(status),
    overview(status, mirror),
    charts(status, mirror, cursorMs),
    h(
      "div.columns",
      {},
      h("div", {}, isOver && reports, topics(mirror), groups(mirror), !isOver && reports),
      h("div", {}, events(status, mirror), syncs(mirror)),
    ),
  ];
}

function render() {
  document.documentElement.dataset.theme = chosen("theme");
  let headline = "No status";
  if (silence) {
    const old =
      status && h("details.old", {}, h("summary", {}, "What it last said"), h("div", {}, content(status)));
    show(root, [topBar(null), h("main", {}, noAnswer(silence, status, Date.now() - answeredAtMs), old)]);
  } else if (status) {
    const { mirror } = status;
    headline = mirror
      ? `${verdictSign(mirror.verdict?.name, mirror.onlyWritesBack).word} · ${mirror.name}`
      : "No mirror";
    show(root, [topBar(status), h("main", {}, content(status))]);
  } else {
    return;
  }
  if (announcement.textContent !== headline) announcement.textContent = headline;
  document.title = `${headline} · Odraz`;
}

/** @returns {Promise<Status | string>} The status, or why there is none. */
async function ask() {
  try {
    const reply = await fetch(`page/status.json?${query()}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (reply.ok) return await reply.json();
    const isOwn = reply.status === 503 && reply.headers.get("Content-Type")?.startsWith("text/plain");
    return isOwn ? (await reply.text()).slice(0, 300) : `The answer was HTTP status ${reply.status}.`;
  } catch (error) {
    return error instanceof SyntaxError ? "Something else answers at its address." : "It does not answer.";
  }
}

async function refresh() {
  const request = ++requestCount;
  const answer = await ask();
  if (request === requestCount) schedule(document.hidden ? HIDDEN_REFRESH_MS : REFRESH_MS);
  if (request < shownRequest) return;
  shownRequest = request;
  if (typeof answer === "string") {
    silence = answer;
  } else {
    // A wall screen outlives an upgrade of the node.
    if (status && answer.version !== status.version) return location.reload();
    [status, silence, answeredAtMs] = [answer, null, Date.now()];
  }
  try {
    render();
  } catch (error) {
    console.error(error);
    [status, silence] = [null, "Its answer cannot be shown."];
    render();
  }
}

/** @param {number} delayMs */
function schedule(delayMs) {
  clearTimeout(timer);
  timer = setTimeout(refresh, delayMs);
}

/** A machine that has slept, or a tab that was hidden, must not show what was true back then. */
function distrustOldStatus() {
  if (status && !silence && !document.hidden && Date.now() - answeredAtMs > REFRESH_MS + PATIENCE_MS) {
    silence = "The page is waiting for its answer.";
    render();
  }
}

/**
 * @param {Iterable<[string, string]>} changes
 * @param {number} delayMs
 */
function change(changes, delayMs) {
  const all = new Map(changes);
  // Unless a mirror is named the worst is shown, which must not change under the reader's hands.
  const isAboutMirror = !all.has("theme") && !all.has("range");
  if (isAboutMirror && status?.mirror && status.mirrors.length > 1) choose([["mirror", status.mirror.name]]);
  choose(all);
  render();
  schedule(delayMs);
}

/** @param {number | null} atMs */
function point(atMs) {
  if (atMs === cursorMs) return;
  cursorMs = atMs;
  render();
}

/**
 * @param {Event} event
 * @param {string} selector
 */
function targeted(event, selector) {
  return event.target instanceof Element ? event.target.closest(selector) : null;
}

root.addEventListener("click", (event) => {
  const changes = targeted(event, "[data-chooses]")?.getAttribute("data-chooses");
  if (changes) change(new URLSearchParams(changes), 0);
});
root.addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement)) return;
  change(Object.entries({ [target.name]: target.value, [target.dataset.page ?? ""]: "" }), TYPING_MS);
});
root.addEventListener("pointermove", (event) => {
  const box = targeted(event, ".plot")?.getBoundingClientRect();
  point(box && status ? timeAt(status, (event.clientX - box.left) / box.width) : null);
});
root.addEventListener("pointerleave", () => point(null));
root.addEventListener("focusout", (event) => targeted(event, ".plot") && setTimeout(point, 0, null));
root.addEventListener("keydown", (event) => {
  const steps = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
  if (!steps || !status || event.altKey || !targeted(event, ".plot")) return;
  event.preventDefault();
  point(timeBeside(status, cursorMs, steps));
  announcement.textContent = targeted(event, ".chart")?.querySelector(".reading")?.textContent ?? "";
});
window.addEventListener("hashchange", () => {
  readAddress();
  schedule(0);
});
document.addEventListener("visibilitychange", () => document.hidden || schedule(0));

setInterval(distrustOldStatus, 1000);
render();
refresh();
