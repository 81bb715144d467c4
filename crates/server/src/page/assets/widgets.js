// @ts-check
// The parts that the lists share.

import { chooses, chosen } from "./choices.js";
import { h } from "./dom.js";
import { UNKNOWN, count } from "./format.js";

/**
 * @param {string} id
 * @param {Child} title
 * @param {Child} tools
 * @param {Child[]} content
 */
export function card(id, title, tools, ...content) {
  return h(
    "section.card",
    { id, key: id, "aria-labelledby": `${id}-title` },
    h("header", {}, h("h2", { id: `${id}-title` }, title), tools),
    content,
  );
}

/**
 * @param {[title: string, classes: string][]} columns With the class `wide`, a narrow screen leaves one out.
 * @param {Child} rows
 */
export function table(columns, rows) {
  const heads = columns.map(([title, classes]) => h(`th.${classes}`, { scope: "col" }, title));
  return h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, rows));
}

/** @param {string} text */
export function figure(text, classes = "") {
  return h(`td.figure.${classes}.${text === UNKNOWN ? "unknown" : ""}`, {}, text);
}

/** @param {string | null} text */
export function cause(text) {
  return text && h("p.cause", {}, withCode(text));
}

/**
 * Messages put commands between backticks.
 * @param {string} text
 */
export function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, position) => (position % 2 ? h("code", {}, part) : part));
}

/**
 * @param {"topic" | "group"} list
 */
export function filter(list) {
  const [name, label] = [`${list}Filter`, `Filter ${list}s`];
  return h("input", {
    type: "search",
    name,
    value: chosen(name),
    placeholder: label,
    "aria-label": label,
    "data-page": `${list}Page`,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
  });
}

/**
 * @param {"topic" | "partition" | "group" | "event" | "failover"} list
 * @param {Paged<unknown>} paged
 */
export function pager(list, { page, size, total }) {
  const last = Math.ceil(total / size) - 1;
  /** @type {(text: string, label: string, target: number) => Element} */
  const button = (text, label, target) =>
    h(
      "button",
      {
        ...chooses({ [`${list}Page`]: String(target || "") }),
        "aria-label": `${label} page of ${list}s`,
        // A button that is really disabled would lose the focus.
        "aria-disabled": target === page,
      },
      text,
    );
  return (
    last > 0 &&
    h(
      "div.pager",
      { key: `${list}-pager` },
      h(
        "span",
        {},
        `${count(page * size + 1)}–${count(Math.min(total, (page + 1) * size))} of ${count(total)}`,
      ),
      last > 2 && button("«", "First", 0),
      button("‹", "Previous", Math.max(0, page - 1)),
      button("›", "Next", Math.min(last, page + 1)),
      last > 2 && button("»", "Last", last),
    )
  );
}
