// Why a fact holds: a tree of rules, down to events, static triples and axioms.

import { explain, get, path } from "./api.js";
import { address, clock, element, fill, hint, labelled } from "./dom.js";
import { highlight } from "./terms.js";

/** @typedef {{depth: number, fact: string, kind: string, basis: string}} Step */
/** @typedef {{window: string | null, time: string | null, steps: Step[]}} Proof */

/** Deeper steps are not indented further. */
const DEEPEST = 20;

/** @param {Proof} proof */
function tree({ window, time, steps }) {
  const lists = [element("ul", { className: "proof" })];
  for (const step of steps) {
    const [depth, premises] = [Math.min(step.depth, DEEPEST, lists.length - 1), element("ul")];
    const fact = element("code", {}, highlight(step.fact));
    const badge = element("span", { className: `badge ${step.kind}` }, step.kind);
    lists[depth].append(element("li", {}, element("div", {}, fact, badge, element("small", {}, step.basis)), premises));
    lists.splice(depth + 1, Infinity, premises);
  }
  const place = window ? `In window ${window} at ${clock(time)} UTC` : "In the static data";
  return element("div", { className: "card" }, hint(place), lists[0]);
}

/** @param {import("./api.js").Visit} visit */
export function proofs({ signal, parameters }) {
  const asked = Object.fromEntries(["fact", "query", "at"].map((name) => [name, parameters.get(name) ?? ""]));
  const fact = element("input", { required: true, value: asked.fact, placeholder: "?alarm a :Urgent" });
  const at = element("input", { value: asked.at, placeholder: "its last report" });
  const query = element("select", {}, new Option(asked.query || "static data only", asked.query));
  const answer = element("div", { role: "status" });

  async function prove() {
    if (!asked.fact) return;
    fill(answer, hint("Proving…"));
    /** @type {{proofs: Proof[], more: boolean}} */
    const { proofs, more } = await get(path(["why"], asked), signal);
    const isInferred = (/** @type {Proof} */ { steps }) => Number(steps.length > 1);
    const trees = proofs.toSorted((a, b) => isInferred(b) - isInferred(a)).map(tree);
    fill(answer, ...trees, more && hint("There are more."), !trees.length && hint("No such fact holds."));
  }
  async function listQueries() {
    /** @type {{name: string}[]} */
    const all = await get("queries", signal);
    const names = new Set(["", asked.query, ...all.slice(0, 1000).map(({ name }) => name)]);
    query.replaceChildren(
      ...[...names].map((name) => new Option(name || "static data only", name, false, name === asked.query)),
    );
  }
  const complain = (/** @type {unknown} */ error) => fill(answer, element("p", { className: "fault" }, explain(error)));

  const form = element(
    "form",
    { className: "card" },
    element("h1", {}, "Why does it hold?"),
    hint("A triple, with variables if you like, and the prefixes of the query. Names in a table of results link here."),
    element(
      "div",
      { className: "fields" },
      labelled("Fact", fact),
      labelled("In the windows of", query),
      labelled("At", at),
    ),
    element("button", { className: "primary" }, "Prove"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    const hash = address("proofs", { fact: fact.value, query: query.value, at: at.value.trim() });
    if (hash === location.hash) prove().catch(complain);
    location.hash = hash;
  };
  Promise.all([prove(), listQueries()]).catch(complain);
  return [element("section", {}, form, answer)];
}
