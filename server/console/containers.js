// The containers of the space, and one of them with its entries and the operations that wait on it.

import { explain, get, path, repeat, request } from "./api.js";
import { clock, element, figures, fill, hint, number, scroller, sidebar, table } from "./dom.js";
import { briefly } from "./terms.js";

/** @typedef {{name: string, entries: number, waiters: number, max_size: number | null, durable: boolean}} Container */
/** @typedef {{key: string | null, labels: string[], written: string, value: string}} Entry */
/** @typedef {{action: string, user: string | null, selectors: string[], until: string | null}} Waiter */

const MOST_SHOWN = 50;
const LONGEST_ENTRY = 4000;

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
async function entriesOf(name, signal) {
  const body = JSON.stringify({ selectors: [{ lifo: true, count: { at_most: MOST_SHOWN } }] });
  const response = await request(path(["containers", name, "read"]), { method: "POST", body, signal });
  if (response.status === 204) return hint("It has no entries to read.");
  /** @type {{entries: Entry[]}} */
  const { entries } = await response.json();
  const rows = entries.map(({ key, labels, written, value }) => [
    key,
    labels.join(", "),
    element("time", {}, clock(written)),
    element("pre", {}, briefly(value.slice(0, LONGEST_ENTRY).trimEnd())),
  ]);
  return table(["Key", "Labels", "Written (UTC)", "Triples"], rows);
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
async function waitersOn(name, signal) {
  /** @type {Waiter[]} */
  const waiters = await get(path(["containers", name, "waiters"]), signal);
  const rows = waiters
    .slice(0, MOST_SHOWN)
    .map(({ action, user, selectors, until }) => [action, selectors.join(", "), user, until ? clock(until) : "never"]);
  return rows.length ? table(["Operation", "Selectors", "User", "Gives up (UTC)"], rows) : hint("You see no waiters.");
}

/** @param {import("./api.js").Visit} visit */
export function containers({ signal, parameters }) {
  const [side, title, facts] = [sidebar("containers"), element("h1"), element("dl", { className: "figures" })];
  const [entries, waiters, panel] = [scroller("Entries"), scroller("Waiters"), element("section")];
  const cards = Object.entries({ "Newest entries": entries, Waiters: waiters }).map(([heading, content]) =>
    element("div", { className: "card" }, element("h2", {}, heading), content),
  );
  let chosen = parameters.get("name") ?? undefined;
  // The container's stream records each read, and agents may be told of it, so there is none unless it is asked for.
  const look = element("button", {}, "Read again");
  look.onclick = async () =>
    fill(entries, await entriesOf(chosen ?? "", signal).catch((error) => hint(explain(error))));
  cards[0].append(
    element("p", { className: "toolbar" }, look, element("small", {}, "Each look is recorded as a read.")),
  );
  repeat(signal, async () => {
    /** @type {Container[]} */
    const all = await get("containers", signal);
    chosen ??= all[0]?.name;
    side.show(
      all.map((one) => ({ name: one.name, note: `${number(one.entries)} entries` })),
      chosen,
    );
    const container = all.find(({ name }) => name === chosen);
    if (!container) {
      const advice = "There are no containers yet. Make one with: tripletide space create NAME";
      return fill(panel, hint(chosen ? `There is no container ${chosen}.` : advice));
    }
    if (!title.isConnected) {
      panel.replaceChildren(element("div", { className: "title" }, title), facts, ...cards);
      look.click();
    }
    fill(title, container.name);
    const values = {
      Entries: number(container.entries),
      Waiters: number(container.waiters),
      Limit: container.max_size === null ? "none" : number(container.max_size),
      Kept: container.durable ? "on disk" : "in memory",
    };
    fill(facts, ...figures(values));
    fill(waiters, await waitersOn(container.name, signal));
  });
  return [side.node, panel];
}
