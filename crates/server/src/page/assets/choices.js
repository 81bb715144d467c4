// @ts-check
// What the reader has chosen. It is kept after the `#` of the address, so a reload and a shared link keep it.

let choices = new URLSearchParams(location.hash.slice(1));

export function readAddress() {
  choices = new URLSearchParams(location.hash.slice(1));
}

/** @param {string} key */
export function chosen(key) {
  return choices.get(key) ?? "";
}

export function query() {
  return choices.toString();
}

/** @param {Iterable<[string, string]>} changes An empty value takes a choice back. */
export function choose(changes) {
  for (const [key, value] of changes) {
    if (value) choices.set(key, value);
    else choices.delete(key);
  }
  history.replaceState(null, "", query() ? `#${query()}` : location.pathname + location.search);
}

/**
 * The attributes of a button that makes these choices.
 * @param {Record<string, string>} changes
 */
export function chooses(changes) {
  return { type: "button", "data-chooses": new URLSearchParams(changes).toString() };
}
