// @ts-check
// Groups, syncs and events.

import { h } from "./dom.js";
import { ago, count, counted, date, moment, some } from "./format.js";
import { CONDITIONS, TONES, badge, icon } from "./signs.js";
import { card, cause, figure, filter, pager, table, withCode } from "./widgets.js";

/** @type {Record<string, string | undefined>} */
const SYNC_TITLES = {
  acls: "ACLs",
  configs: "Topic configs",
  groups: "Group offsets",
  "share-groups": "Share groups",
  switchover: "Switchover",
  topics: "Topics",
  "write-back-groups": "Group offsets to Kafka",
  "write-back-topics": "Topics to Kafka",
};

/** @param {Mirror} mirror */
export function groups({ groups, groupCount, lacksGroups, syncs, totals, onlyWritesBack }) {
  const isStale = syncs.some((sync) => ["groups", "share-groups"].includes(sync.name) && sync.error);
  const isOver = onlyWritesBack || totals.conditions.stopped === totals.partitionCount;
  const row = (/** @type {Group} */ group) => {
    let sign = { ...TONES.good, word: "Synced" };
    if (group.isFault) sign = { ...TONES.bad, word: "Not synced" };
    else if (group.skipped) sign = { ...TONES.warn, word: "Skipped" };
    else if (isOver) sign = { ...CONDITIONS.stopped, word: "Not resumed" };
    else if (isStale) sign = { ...CONDITIONS.behind, word: "May be old" };
    return h(
      "tr",
      { key: group.name },
      h("th", { scope: "row" }, group.name, cause(group.skipped)),
      h("td.state", {}, badge(sign)),
      h("td.wide.names", {}, some(group.topics, group.topicCount)),
      figure(count(group.unread)),
      figure(count(group.ahead), "wide"),
    );
  };
  const none = groupCount > 0 ? "No group matches." : "No group has offsets from the source.";
  return card(
    "groups",
    ["Groups", h("span.tally", {}, count(groupCount))],
    filter("group"),
    lacksGroups &&
      h(
        "p.none",
        { key: "lacks" },
        badge(TONES.warn, "A node has not listed its groups, so some may be missing."),
      ),
    groups.total > 0
      ? table(
          [
            ["Group", ""],
            ["Offsets", "state"],
            ["Topics", "wide"],
            ["Unread", "figure"],
            ["Past the copy", "figure.wide"],
          ],
          groups.rows.map(row),
        )
      : !lacksGroups && h("p.none", {}, none),
    pager("group", groups),
  );
}

/** @param {Mirror} mirror */
export function syncs({ name: mirror, syncs }) {
  const item = (/** @type {Sync} */ { name, error, ageMs, skipped, skippedCount, faultCount }) => {
    let sign = ageMs === null ? TONES.quiet : TONES.good;
    if (error) sign = TONES.bad;
    else if (faultCount > 0) sign = TONES.warn;
    const age = name === "switchover" ? "under way" : ageMs === null ? "not yet" : ago(ageMs);
    const skips = skipped.map(([item, reason]) => h("li", {}, h("b", {}, item), cause(reason)));
    const more =
      skippedCount > skipped.length &&
      h("li", {}, withCode(`\`odraz mirror describe ${mirror}\` lists them all.`));
    return h(
      "li",
      { key: name },
      icon(sign, true),
      h(
        "div",
        {},
        h("p", {}, SYNC_TITLES[name] ?? name),
        cause(error),
        skippedCount > 0 &&
          h(
            "details",
            {},
            h("summary", {}, `${counted(skippedCount, "item")} skipped`),
            h("ul", {}, skips, more),
          ),
      ),
      h("span.when", {}, age),
    );
  };
  return card(
    "syncs",
    "Syncs",
    h("span.when", {}, "last complete"),
    syncs.length > 0 ? h("ul.feed", {}, syncs.map(item)) : h("p.none", {}, "None has run yet."),
  );
}

/**
 * @param {Status} status
 * @param {Mirror} mirror
 */
export function events(status, { events }) {
  const item = (/** @type {MirrorEvent} */ event) =>
    h(
      "li",
      { key: event.id },
      icon(TONES[event.tone], true),
      h("div", {}, h("p", {}, event.text), cause(event.cause)),
      h("span.when", { title: date(event.atMs) }, moment(event.atMs, status.atMs)),
    );
  return card(
    "events",
    "Recent events",
    null,
    h("ol.feed", {}, events.rows.map(item)),
    pager("event", events),
  );
}
