// @ts-check
// The verdict, its findings, and the way from the source to this cluster.

import { h } from "./dom.js";
import { ago, count, counted, some } from "./format.js";
import { CONDITIONS, TONES, badge, icon, verdictSign } from "./signs.js";
import { withCode } from "./widgets.js";

/** More would push the charts off a wall screen. */
const OPEN_FINDINGS = 3;
/** @type {Record<string, Tone | undefined>} */
const SEVERITIES = { problem: "bad", warning: "warn" };

/**
 * @param {Status} status
 * @param {Mirror} mirror
 */
export function overview(status, mirror) {
  const sign = verdictSign(mirror.verdict?.name, mirror.onlyWritesBack);
  const findings = mirror.verdict?.findings ?? [];
  const open = findings.filter(({ severity }) => severity !== "note").slice(0, OPEN_FINDINGS);
  const rest = findings.filter((finding) => !open.includes(finding));
  const restIs = rest.every(({ severity }) => severity === "note") ? "note" : "more finding";
  return h(
    `section.card.overview.${sign.tone}`,
    { id: "overview", key: "overview" },
    h(
      "div.headline",
      {},
      h("div.verdict", {}, icon(sign), h("div", {}, h("h1", {}, sign.word), h("p", {}, summary(mirror)))),
      route(status, mirror),
    ),
    open.length > 0 && h("ul.findings", {}, open.map(finding)),
    mirror.verdict?.outlook && h("p.outlook", {}, withCode(mirror.verdict.outlook)),
    rest.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, counted(rest.length, restIs)),
        h("ul.findings", {}, rest.map(finding)),
      ),
  );
}

/** @param {Mirror} mirror */
function summary({ name, verdict, totals, topicCount }) {
  if (!verdict) return withCode(`The check has not answered yet. Try \`odraz mirror check ${name}\`.`);
  const size = `${counted(topicCount, "topic")}, ${counted(totals.partitionCount, "partition")}`;
  const tallies = ["problem", "warning"].map((severity) => {
    const tally = verdict.findings.filter((finding) => finding.severity === severity).length;
    return tally > 0 && counted(tally, severity);
  });
  const parts = [`Mirror ${name}`, size, ...tallies].filter((part) => part !== false);
  return parts.map((part) => part.replaceAll(" ", "\u00a0")).join(" · ");
}

/** @param {Finding} finding */
function finding({ code, severity, message, remedy }) {
  return h(
    "li",
    { key: code },
    badge(TONES[SEVERITIES[severity] ?? "info"]),
    h("div", {}, h("p", {}, withCode(message)), remedy && h("pre", {}, remedy)),
  );
}

/**
 * @param {Status} status
 * @param {Mirror} mirror
 */
function route({ brokers, clusterId }, mirror) {
  const down = brokers.filter((broker) => broker.state !== "ACTIVE").map((broker) => String(broker.id));
  const nodes =
    down.length > 0
      ? badge(TONES.bad, `Node${down.length > 1 ? "s" : ""} ${down.join(", ")} down`)
      : counted(brokers.length, "node");
  const addresses = brokers.flatMap((broker) => broker.address ?? []);
  return h(
    "div.route",
    {},
    end("Source", mirror.sourceAddresses, mirror.sourceClusterId),
    link(mirror),
    end(["Destination · ", nodes], addresses, clusterId),
  );
}

/**
 * @param {Child} title
 * @param {string[]} addresses
 * @param {string | null} clusterId
 */
function end(title, addresses, clusterId) {
  return h(
    "div.end",
    {},
    h("h2", {}, title),
    h("p.address", { title: addresses.join(", ") }, some(addresses.slice(0, 1), addresses.length)),
    h("p.id", { title: "Cluster ID" }, clusterId ?? "has not answered yet"),
  );
}

/** @param {Mirror} mirror */
function link({ totals, isSynchronous, onlyWritesBack }) {
  const { copyingCount, copyingLag, conditions, lastContactMs, writtenBackCount } = totals;
  const errors = conditions.error ?? 0;
  let [busy, idle] = [isSynchronous ? "Copying, sync mode" : "Copying", "Not copying"];
  if (onlyWritesBack) [busy, idle] = ["Writing back", "Not writing back"];
  else if (writtenBackCount > 0) busy = "Copying, writing back";
  let sign = { ...TONES.good, word: busy };
  if (copyingCount === 0) sign = { ...CONDITIONS.paused, tone: "quiet", word: idle };
  else if (conditions.blocked) sign = { ...CONDITIONS.blocked, word: `${count(conditions.blocked)} blocked` };
  else if (errors === copyingCount && !copyingLag) sign = { ...TONES.bad, word: "Interrupted" };
  else if (errors > 0) sign = { ...TONES.warn, word: `${count(errors)} with errors` };
  else if (!copyingLag) sign = { ...TONES.quiet, word: "Connecting" };
  return h(
    `div.link.${sign.tone}`,
    {},
    badge(sign),
    h(onlyWritesBack ? "div.arrow.back" : "div.arrow"),
    h("p", {}, copyingCount > 0 && `contact ${ago(lastContactMs)}`),
  );
}
