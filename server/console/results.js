// Follows a query's reports. Only the latest are kept, and drawing has a pace of its own, so that
// the page's work is bounded however fast they come.

import { Problem, lines, path, repeat } from "./api.js";
import { barChart, timeChart } from "./charts.js";
import { address, clock, element, fill, hint, labelled, number, scroller, table } from "./dom.js";
import { abbreviator, isNumber } from "./terms.js";

/** @typedef {Record<string, import("./terms.js").Term | undefined>} Row */
/** @typedef {{time: string, rows: Row[], removed: Row[], size: number}} Report */
/** @typedef {import("./queries.js").Query} Query */

const MOST_REPORTS = 300;
const MOST_ROWS = 100;
const DRAW_EVERY_MS = 250;
/** A page that has fallen this many reports behind skips to the latest. */
const FURTHEST_BEHIND = 50_000;
const VIEWS = ["Table", "Time chart", "Bar chart"];

/**
 * @param {string} line
 * @returns {Report}
 */
function parse(line) {
  const { time, results, removed, boolean } = JSON.parse(line);
  /** @type {Row[]} */
  const rows = results?.bindings ?? [{ answer: { type: "literal", value: String(boolean ?? "reported") } }];
  return {
    time,
    rows: rows.slice(0, MOST_ROWS),
    removed: removed?.bindings.slice(0, MOST_ROWS) ?? [],
    size: rows.length,
  };
}

/**
 * @param {Query} query
 * @param {AbortSignal} signal
 */
export function results(query, signal) {
  const [show, columns] = [abbreviator(query.text), query.variables.length ? query.variables : ["answer"]];
  /** @type {string[]} Lines that have come and have not been drawn. Most of a flood is never parsed. */
  let fresh = [];
  /** @type {Report[]} */
  let reports = [];
  let [seen, view, isPaused] = [0, "", false];

  repeat(signal, async () => {
    seen = Math.max(seen, query.seq - MOST_REPORTS, query.removed);
    const url = path(["queries", query.name, "results"], { after: String(seen), follow: "" });
    if (query.reason && seen >= query.seq) return;
    for await (const batch of lines(url, signal)) {
      const fault = batch.at(-1)?.startsWith('{"error"') && batch.pop();
      fresh = fresh.concat(batch).slice(-MOST_REPORTS);
      seen = Number(/^{"seq":(\d+)/.exec(batch.at(-1) ?? "")?.[1] ?? seen);
      if (fault) throw new Problem(JSON.parse(fault).error);
      if (query.seq - seen > FURTHEST_BEHIND) return;
    }
  });

  const [grid, plot, bars] = [
    scroller("Results"),
    element("div", { className: "plot" }),
    element("div", { className: "bars" }),
  ];
  const [caption, value] = [hint("Waiting for the first report…"), element("select", { onchange: draw })];
  const [picker, chart] = [labelled("Value", value), timeChart(plot, signal)];
  const pause = element("button", { ariaPressed: "false" }, "Pause");
  pause.onclick = () => (pause.ariaPressed = String((isPaused = !isPaused)));
  const tabs = VIEWS.map((name) => {
    const onclick = () => {
      view = name;
      draw();
    };
    return element("button", { onclick }, name);
  });

  /** @param {Report} report @param {Row} row @param {boolean} isRemoved */
  function cells({ time }, row, isRemoved) {
    const values = columns.map((name) => {
      const term = row[name];
      if (term?.type !== "uri") return element("span", { className: isNumber(term) ? "number" : "" }, show(term));
      const href = address("proofs", { query: query.name, at: time, fact: `<${term.value}> ?property ?value` });
      return element("a", { href, title: "What holds of this, and why", tabIndex: isPaused ? 0 : -1 }, show(term));
    });
    return [element("time", {}, clock(time)), ...values.map((cell) => (isRemoved ? element("del", {}, cell) : cell))];
  }

  function drawTable() {
    const rows = [];
    for (let at = reports.length - 1; at >= 0 && rows.length < MOST_ROWS; at -= 1) {
      const report = reports[at];
      rows.push(...report.rows.map((row) => cells(report, row, false)));
      rows.push(...report.removed.map((row) => cells(report, row, true)));
    }
    fill(grid, table(["Time (UTC)", ...columns.map((name) => `?${name}`)], rows.slice(0, MOST_ROWS)));
  }

  function draw() {
    const last = reports.at(-1);
    const numeric = columns.filter((name) => reports.some(({ rows }) => isNumber(rows[0]?.[name])));
    if (last) view ||= numeric.length > 0 && /GROUP\s+BY/i.test(query.text) ? "Time chart" : "Table";
    tabs.forEach((tab) => (tab.ariaPressed = String(tab.textContent === (view || "Table"))));
    if (value.length !== numeric.length) {
      value.replaceChildren(...numeric.map((name) => new Option(`?${name}`, name, false, true)));
    }
    [grid, plot, bars].forEach((part, at) => (part.hidden = view !== VIEWS[at] || !last));
    picker.hidden = view === "Table" || numeric.length < 2;
    if (!last) return;
    const cut = last.size > MOST_ROWS ? `, of which the first ${MOST_ROWS} are shown` : "";
    caption.textContent = `Latest report: ${clock(last.time)} UTC, ${number(last.size)} row${last.size === 1 ? "" : "s"}${cut}.`;
    if (view === "Table") return drawTable();

    // Without a column of numbers, a chart counts rows.
    const names = columns.filter((name) => !numeric.includes(name));
    /** @type {(report: Report) => [string, number][]} */
    const points = ({ rows, size }) =>
      value.value
        ? rows
            .filter((row) => isNumber(row[value.value]))
            .map((row) => [
              names.map((name) => show(row[name])).join(" ") || `?${value.value}`,
              Number(row[value.value]?.value),
            ])
        : [["rows", size]];
    if (view === "Bar chart") barChart(bars, points(last));
    else chart(reports.map((report) => [Date.parse(report.time) / 1000, points(report)]));
  }

  const timer = setInterval(() => {
    if (isPaused || fresh.length === 0) return;
    reports = reports.concat(fresh.splice(0).map(parse)).slice(-MOST_REPORTS);
    draw();
  }, DRAW_EVERY_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  pause.addEventListener("click", draw);
  draw();

  const bar = element("div", { className: "toolbar" }, element("div", { className: "tabs" }, ...tabs), picker, pause);
  return {
    node: element("div", { className: "card" }, bar, caption, grid, plot, bars),
    update: (/** @type {Query} */ now) => (query = now),
  };
}
