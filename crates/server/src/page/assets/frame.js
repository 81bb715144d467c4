// @ts-check
// What surrounds a mirror: the bar at the top, and the page when there is no mirror or no answer.

import { chooses, chosen } from "./choices.js";
import { h } from "./dom.js";
import { clock, date, duration } from "./format.js";
import { TONES, badge, icon, verdictSign } from "./signs.js";

/** @type {Record<string, string | undefined>} */
const NEXT_THEME = { "": "dark", dark: "light" };
const FORGOTTEN = ["topic", "topicPage", "partitionPage", "groupPage", "eventPage", "failoverPage"];

/** @param {Status | null} status Null unless it is current. */
export function topBar(status) {
  const fresh = Object.fromEntries(FORGOTTEN.map((key) => [key, ""]));
  const tabs = status?.mirrors.map(([name, verdict, onlyWritesBack]) =>
    h(
      "button",
      { ...chooses({ ...fresh, mirror: name }), key: name, "aria-current": name === status.mirror?.name },
      icon(verdictSign(verdict, onlyWritesBack), true),
      name,
    ),
  );
  const theme = chosen("theme");
  return h(
    "header.top",
    {},
    h("span.brand", {}, h("img", { src: "page/icon.svg", alt: "" }), "Odraz"),
    h("nav", { "aria-label": "Mirrors" }, tabs),
    h(
      "span.updated",
      { title: status && date(status.atMs) },
      status && `Node ${status.nodeId} · ${clock(status.atMs)}`,
    ),
    h("button.theme", chooses({ theme: NEXT_THEME[theme] ?? "" }), `Theme: ${theme || "auto"}`),
  );
}

/**
 * @param {string} reason
 * @param {Status | null} last
 * @param {number} silentMs
 */
export function noAnswer(reason, last, silentMs) {
  const since =
    last && `Its last answer came ${duration(silentMs - (silentMs % 1000))} ago, at ${date(last.atMs)}. `;
  return h(
    "section.alarm",
    { id: "no-answer", key: "no-answer" },
    icon(TONES.bad),
    h("h1", {}, last ? `No status from node ${last.nodeId}` : "No status from this node"),
    h("p.lead", {}, `${reason} The state of the mirrors is unknown.`),
    h("p", {}, since, "This page keeps trying. Any other node of the cluster can show the status too."),
  );
}

/** @param {Status} status */
export function notices(status) {
  const wanted = chosen("mirror");
  const texts = [
    status.isCutOff &&
      `Node ${status.nodeId} is cut off from its cluster, so what it shows may be old. Look at another node.`,
    wanted && !status.mirrors.some(([name]) => name === wanted) && `There is no mirror named ${wanted}.`,
  ];
  return texts.map((text) => text && h("p.notice", { key: text }, badge(TONES.warn, text)));
}

/** @param {Status} status */
export function noMirror(status) {
  const address = status.brokers.find((broker) => broker.state === "ACTIVE")?.address ?? "HOST:PORT";
  // An IPv6 address has brackets, which a shell would expand.
  const word = /^[\w.:-]+$/.test(address) ? address : `'${address.replaceAll("'", "'\\''")}'`;
  return h(
    "section.card.empty",
    { id: "empty", key: "empty" },
    h("img", { src: "page/icon.svg", alt: "" }),
    h("h1", {}, "No mirror yet"),
    h(
      "p",
      {},
      "This cluster runs, and copies nothing. To copy a Kafka cluster, with its address for HOST:PORT:",
    ),
    h("pre", {}, `odraz mirror create dr --source HOST:PORT --all -b ${word}`),
    h("p", {}, "For a source with TLS or SASL, add ", h("code", {}, "--config client.properties"), "."),
    h("p", {}, "The mirror will appear here by itself."),
  );
}
