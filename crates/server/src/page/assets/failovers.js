// @ts-check
// The reports of past failovers.

import { h } from "./dom.js";
import { count, counted, date, some } from "./format.js";
import { CONDITIONS, badge } from "./signs.js";
import { card, cause, figure, pager, table, withCode } from "./widgets.js";

/** @param {Status} status */
export function failovers(status) {
  const { rows, total } = status.failovers;
  const exists = (/** @type {string | null} */ mirror) => status.mirrors.some(([name]) => name === mirror);
  return (
    total > 0 &&
    card(
      "failovers",
      ["Failovers", h("span.tally", {}, count(total))],
      null,
      rows.map((failover) => report(failover, exists(failover.mirror))),
      pager("failover", status.failovers),
    )
  );
}

/**
 * @param {Failover} failover
 * @param {boolean} hasMirror
 */
function report(failover, hasMirror) {
  const { mirror, topicCount, writableCount, clampedGroupCount } = failover;
  const gone = topicCount - writableCount;
  const about = [
    `${counted(topicCount, "topic")}, ${counted(failover.partitionCount, "partition")}`,
    !hasMirror && (mirror === null ? "of a deleted mirror" : `of the deleted mirror ${mirror}`),
    gone > 0 && `${counted(gone, "topic")} mirrored again or deleted since`,
  ];
  /** @type {[string, number | null][]} */
  const costs = [
    ["Records not copied", failover.notCopied],
    ["Transactions aborted", failover.aborted],
    ["May be torn", failover.torn],
    ["Groups clamped", clampedGroupCount],
  ];
  const rows = failover.topics.map((topic) =>
    h(
      "tr",
      {},
      h(
        "th",
        { scope: "row" },
        topic.topic,
        cause(topic.earlierFailure && `It had failed before: ${topic.earlierFailure}`),
      ),
      figure(date(topic.sourceSeenAtMs), "wide"),
      figure(count(topic.notCopied)),
      figure(count(topic.aborted)),
    ),
  );
  const remarks = [
    !failover.isSwitchover && "Whatever the source took after it was last seen is not here either.",
    clampedGroupCount && `Clamped to the copy's end: ${some(failover.clampedGroups, clampedGroupCount)}.`,
    hasMirror && writableCount > 0 && withCode(`\`odraz mirror report ${mirror}\` has each partition.`),
  ];
  const kind = failover.isSwitchover ? "Switchover" : "Failover";
  const listed = topicCount > rows.length ? `The ${rows.length} topics that lost most` : "By topic";
  return h(
    "article.report",
    { key: `${failover.atMs} ${mirror}` },
    h("h3", {}, badge(CONDITIONS.stopped, `${kind} on ${date(failover.atMs)}`)),
    h("p.cause", {}, about.filter(Boolean).join(" · ")),
    h(
      "dl",
      {},
      costs.map(([title, value]) => h("div", {}, h("dt", {}, title), h("dd", {}, count(value)))),
    ),
    h(
      "p.cause",
      {},
      remarks.map((remark) => (remark ? [remark, " "] : null)),
    ),
    h(
      "details",
      {},
      h("summary", {}, listed),
      table(
        [
          ["Topic", ""],
          ["Source last seen", "figure.wide"],
          ["Not copied", "figure"],
          ["Aborted", "figure"],
        ],
        rows,
      ),
    ),
  );
}
