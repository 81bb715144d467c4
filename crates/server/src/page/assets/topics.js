// @ts-check
// Topics, down to their partitions.

import { chooses } from "./choices.js";
import { h, svg } from "./dom.js";
import { ago, byteRate, count, duration } from "./format.js";
import { CONDITIONS, badge, icon } from "./signs.js";
import { card, cause, figure, filter, pager, table, withCode } from "./widgets.js";

/** @type {Partial<Record<Condition, string>>} */
const LEGEND = { error: "with an error", warning: "with a warning", unknown: "of unknown lag" };

/** @param {Mirror} mirror */
export function topics({ name, totals, topicCount, topics, openTopic }) {
  // The open topic stays in view, though the order or the filter would take it away.
  const isListed = topics.rows.some((topic) => topic.name === openTopic?.topic.name);
  const shown = openTopic && !isListed ? [openTopic.topic, ...topics.rows] : topics.rows;
  const rows = shown.map((topic, position) =>
    topic.name === openTopic?.topic.name
      ? [topicRow(topic, true), partitionsRow(openTopic.partitions)]
      : [topicRow(topic, false), causeRow(topic.name, topic, shown[position - 1], 6)],
  );
  const none =
    topicCount > 0 ? "No topic matches." : `No topic yet. \`odraz mirror start ${name} --all\` starts them.`;
  return card(
    "topics",
    ["Topics", h("span.tally", {}, count(topicCount))],
    filter("topic"),
    topicCount > 0 && shares(totals),
    shown.length > 0 &&
      table(
        [
          ["Topic", ""],
          ["State", "state"],
          ["Partitions", "figure.wide"],
          ["Lag", "figure"],
          ["Records", "figure.wide"],
          ["Throughput", "figure.wide"],
        ],
        rows,
      ),
    topics.total === 0 && h("p.none", {}, withCode(none)),
    pager("topic", topics),
  );
}

/**
 * How many partitions are in each condition.
 * @param {Totals} totals
 */
function shares({ conditions, partitionCount }) {
  const tallies = /** @type {[Condition, number][]} */ (Object.entries(conditions));
  // One failed partition among thousands must still be seen.
  const weight = (/** @type {number} */ tally) => Math.max(tally, partitionCount / 50);
  const total = tallies.reduce((sum, [, tally]) => sum + weight(tally), 0);
  let filled = 0;
  const bars = tallies.map(([condition, tally]) => {
    const [x, width] = [filled, (100 * weight(tally)) / total];
    filled += width;
    return svg("rect", { class: CONDITIONS[condition].tone, x: `${x}%`, width: `${width}%`, height: "100%" });
  });
  const legend = tallies.map(([condition, tally]) =>
    h(
      "li",
      {},
      icon(CONDITIONS[condition]),
      h("b", {}, count(tally)),
      LEGEND[condition] ?? CONDITIONS[condition].word.toLowerCase(),
    ),
  );
  return h(
    "div.shares",
    {},
    svg("svg", { "aria-hidden": true }, bars),
    h("ul", {}, h("li", {}, "Partitions:"), legend),
  );
}

/**
 * A topic that was failed over has no lag, which is not the same as an unknown one.
 * @param {Condition} condition
 * @param {string} text
 */
function unlessStopped(condition, text, classes = "") {
  return figure(condition === "stopped" ? "–" : text, classes);
}

/**
 * @param {Topic} topic
 * @param {boolean} isOpen
 */
function topicRow({ name, condition, totals }, isOpen) {
  const [affected, all] = [totals.conditions[condition] ?? 0, totals.partitionCount];
  const opens = {
    ...chooses({ topic: isOpen ? "" : name, partitionPage: "" }),
    "aria-expanded": String(isOpen),
  };
  return h(
    "tr.topic",
    { key: name },
    h("th", { scope: "row" }, h("button", opens, name)),
    h(
      "td.state",
      {},
      badge(CONDITIONS[condition]),
      totals.writtenBackCount > 0 && condition !== "writing-back" && h("span.part", {}, "write-back"),
      affected < all && h("span.part", {}, `${count(affected)} of ${count(all)}`),
    ),
    figure(count(all), "wide"),
    unlessStopped(condition, duration(totals.lag?.ms)),
    unlessStopped(condition, count(totals.lag?.records), "wide"),
    unlessStopped(condition, byteRate(totals.rate?.bytes), "wide"),
  );
}

/**
 * A run of rows with one cause has it once, under the first.
 * @param {string} key That of the row.
 * @param {Topic | Partition} row
 * @param {Topic | Partition | undefined} above
 * @param {number} colspan
 */
function causeRow(key, row, above, colspan) {
  const isNew = row.cause !== null && row.cause !== above?.cause;
  return isNew && h("tr.why", { key: `${key}/why` }, h("td", { colspan }, cause(row.cause)));
}

/** @param {Paged<Partition>} partitions */
function partitionsRow(partitions) {
  const isWrittenBack = partitions.rows.some((partition) => partition.isWrittenBack);
  const rows = partitions.rows.map((partition, position) => {
    const { index, condition, state, lag, leader } = partition;
    return [
      h(
        "tr.partition",
        { key: index },
        h("th", { scope: "row" }, String(index)),
        h("td.state", { title: state }, badge(CONDITIONS[condition])),
        figure(leader === null ? "none" : String(leader), "wider"),
        unlessStopped(condition, count(partition.sourceOffset), "wide"),
        figure(count(partition.destinationOffset), "wide"),
        unlessStopped(condition, duration(lag?.ms)),
        unlessStopped(condition, count(lag?.records)),
        unlessStopped(condition, ago(partition.lastContactMs), "wider"),
      ),
      causeRow(String(index), partition, partitions.rows[position - 1], 8),
    ];
  });
  return h(
    "tr.partitions",
    { key: "/partitions" },
    h(
      "td",
      { colspan: 6 },
      table(
        [
          ["Partition", ""],
          ["State", "state"],
          ["Leader", "figure.wider"],
          [isWrittenBack ? "Kafka's end" : "Source end", "figure.wide"],
          [isWrittenBack ? "End here" : "Copy end", "figure.wide"],
          ["Lag", "figure"],
          ["Records", "figure"],
          ["Contact", "figure.wider"],
        ],
        rows,
      ),
      pager("partition", partitions),
    ),
  );
}
