// Writes and registers a query. A clear textarea lies over a coloured copy of its text.

import { Problem, explain, get, path, request } from "./api.js";
import { address, element, fill, hint, labelled } from "./dom.js";
import { highlight } from "./terms.js";

const CHECK_AFTER_MS = 300;

/** @param {string} stream */
const example = (stream) => `SELECT ?property (COUNT(*) AS ?triples)
FROM NAMED WINDOW <recent> ON <${stream}> [RANGE PT10S STEP PT1S]
WHERE { WINDOW <recent> { ?subject ?property ?value } }
GROUP BY ?property
`;

/**
 * The text in colour, with the word at a line and a column marked.
 * @param {string} text
 * @param {{line?: number, column?: number}} place
 */
function marked(text, { line, column = 1 }) {
  const rows = text.split("\n");
  if (!line || line > rows.length) return [highlight(`${text}\n`)];
  // The server counts characters, where JavaScript counts UTF-16 units.
  const start = [...rows.slice(0, line - 1), [...rows[line - 1]].slice(0, column - 1).join("")].join("\n").length;
  const word = /^\S*/.exec(text.slice(start))?.[0] ?? "";
  const mark = element("mark", { className: word ? "" : "gap" }, word);
  return [highlight(text.slice(0, start)), mark, highlight(`${text.slice(start + word.length)}\n`)];
}

/** @param {import("./api.js").Visit} visit */
export function editor({ signal, parameters }) {
  const text = element("textarea", { ariaLabel: "Query", spellcheck: false, required: true, autocapitalize: "off" });
  const copy = element("pre", { ariaHidden: "true" });
  const verdict = element("p", { className: "verdict", role: "status" });
  const name = element("input", { required: true, placeholder: "hot-rooms" });
  const stream = element("input", { placeholder: "for plain SPARQL" });
  const range = element("input", { placeholder: "RANGE PT1M STEP PT5S" });
  const from = element("input", { placeholder: "now, or 2026-01-31T12:00:00Z" });
  const register = element("button", { className: "primary" }, "Register");
  const reads = () => ({ stream: stream.value.trim(), window: range.value.trim() });
  let [timer, edits] = [0, 0];

  /** @param {unknown} error */
  function complain(error) {
    const { line, column, cause } = error instanceof Problem ? error.members : {};
    fill(copy, ...marked(text.value, { line, column }));
    verdict.className = "verdict fault";
    verdict.textContent = cause ? `Line ${line}, column ${column}: ${cause}` : explain(error);
  }

  async function check() {
    const edit = edits;
    try {
      const response = await request(path(["check"], reads()), { method: "POST", body: text.value, signal });
      /** @type {{streams: string[]}} */
      const { streams } = await response.json();
      if (edit !== edits) return;
      verdict.className = "verdict good";
      verdict.textContent = `Valid. It reads ${streams.join(", ") || "only the static data, as a live view"}.`;
    } catch (error) {
      if (edit === edits) complain(error);
    }
  }

  function changed() {
    edits += 1;
    fill(copy, ...marked(text.value, {}));
    clearTimeout(timer);
    timer = setTimeout(check, CHECK_AFTER_MS);
  }

  async function start() {
    const original = parameters.get("copy");
    const found = await get(path(original ? ["queries", original] : ["streams"]), signal);
    if (text.value) return;
    text.value = original ? found.text : example(found[0]?.name ?? "readings");
    if (original && !/\[\s*(RANGE|NOW|ALL|EVENTS|TRIPLES|FROM)\b/i.test(found.text)) {
      [stream.value, range.value] = [found.streams[0] ?? "", found.window ?? ""];
    }
    changed();
  }

  const form = element(
    "form",
    { className: "card" },
    element("h1", {}, "New query"),
    hint("RSP-QL, C-SPARQL, CQELS or plain SPARQL. Ctrl+Enter registers it."),
    element("div", { className: "editor" }, copy, text),
    verdict,
    element(
      "div",
      { className: "fields" },
      labelled("Name", name),
      labelled("Stream", stream),
      labelled("Window", range),
      labelled("Start from", from),
    ),
    register,
  );
  text.oninput = stream.oninput = range.oninput = changed;
  form.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    clearTimeout(timer);
    edits += 1;
    const url = path(["queries", name.value.trim()], { ...reads(), from: from.value.trim().replace(/^now$/i, "") });
    try {
      await request(url, { method: "PUT", body: text.value, signal });
      location.hash = address("queries", { name: name.value.trim() });
    } catch (error) {
      complain(error);
    }
  };
  start().catch(complain);
  queueMicrotask(() => text.focus());
  return [form];
}
