// The registered queries, and one of them with its results, text, plan and cost.

import { explain, get, path, repeat, request } from "./api.js";
import { address, element, figures, fill, hint, number, sidebar } from "./dom.js";
import { results } from "./results.js";
import { highlight } from "./terms.js";

/**
 * @typedef {object} Query
 * @property {string} name
 * @property {string} state
 * @property {string | null} reason
 * @property {string} text
 * @property {string} plan
 * @property {string[]} variables
 * @property {string[]} streams
 * @property {string[]} notices
 * @property {number} seq
 * @property {number} removed
 * @property {number} lag
 * @property {{events: number, seconds: number, rows: number}} cost
 */

/**
 * @param {Query} query As it is now. Later states are given to the function that is returned.
 * @param {HTMLElement} panel
 * @param {AbortSignal} signal
 */
function open(query, panel, signal) {
  const { name } = query;
  const [state, notices, plan] = [element("span"), element("div"), element("pre")];
  const [cost, live] = [element("dl", { className: "figures" }), results(query, signal)];
  const remove = element("button", {}, "Delete");
  remove.onclick = async () => {
    if (!confirm(`Delete ${name} and all its reports?`)) return;
    try {
      await request(path(["queries", name]), { method: "DELETE" });
      location.hash = address("queries", { without: name });
    } catch (error) {
      alert(explain(error));
    }
  };
  const copy = element("a", { className: "button", href: address("new", { copy: name }) }, "Edit a copy");
  const text = element("pre", {}, highlight(query.text.trimEnd()));
  panel.replaceChildren(
    element("div", { className: "title" }, element("h1", {}, name), state, copy, remove),
    notices,
    cost,
    live.node,
    element("details", { className: "card", open: true }, element("summary", {}, "Query"), text),
    element("details", { className: "card" }, element("summary", {}, "Plan"), plan),
  );
  return (/** @type {Query} */ now) => {
    [state.className, state.textContent] = [`badge ${now.state}`, now.state];
    const said = [...(now.reason ? [now.reason] : []), ...now.notices];
    fill(notices, ...said.map((notice) => element("p", { className: "notice" }, notice)));
    const values = {
      Reports: number(now.seq),
      "Events read": number(now.cost.events),
      "Events behind": number(now.lag),
      "Processor time":
        now.cost.seconds < 10 ? `${number(1000 * now.cost.seconds)} ms` : `${number(now.cost.seconds)} s`,
      "Rows of state": number(now.cost.rows),
    };
    fill(cost, ...figures(values));
    fill(plan, now.plan);
    live.update(now);
  };
}

/** @param {import("./api.js").Visit} visit */
export function queries({ signal, parameters }) {
  const [side, panel] = [sidebar("queries"), element("section")];
  side.node.prepend(element("a", { className: "button primary", href: address("new") }, "New query"));
  let chosen = parameters.get("name") ?? undefined;
  /** @type {((query: Query) => void) | undefined} */
  let update;
  repeat(signal, async () => {
    /** @type {Query[]} */
    const all = await get("queries", signal);
    chosen ??= all[0]?.name;
    const note = (/** @type {Query} */ one) => (one.reason ? "stopped" : `${number(one.seq)} reports`);
    side.show(
      all.map((one) => ({ name: one.name, note: note(one) })),
      chosen,
    );
    const query = all.find(({ name }) => name === chosen);
    if (query) return (update ??= open(query, panel, signal))(query);
    const advice = "No query is registered yet. Write one, or try: tripletide serve --demo";
    fill(panel, hint(chosen ? `There is no query ${chosen}.` : advice));
    update = undefined;
  });
  return [side.node, panel];
}
