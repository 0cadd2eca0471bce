// The streams with their rates, and one of them with its latest events.

import { explain, get, lines, path, repeat } from "./api.js";
import { clock, element, figures, fill, hint, number, scroller, sidebar, table } from "./dom.js";
import { briefly } from "./terms.js";

/**
 * @typedef {object} Stream
 * @property {string} name
 * @property {number} events
 * @property {number} offset
 * @property {number} removed
 * @property {number} late
 * @property {number} bytes
 * @property {string | null} watermark
 */

const LATEST_EVENTS = 10;
const LONGEST_EVENT = 4000;
/** How many looks a rate is averaged over. */
const RATE_LOOKS = 5;

/**
 * @param {Stream} stream
 * @param {AbortSignal} signal
 */
async function latestEvents({ name, offset, removed }, signal) {
  const after = String(Math.max(removed, offset - LATEST_EVENTS));
  const found = [];
  for await (const batch of lines(path(["streams", name, "events"], { after }), signal)) {
    if (found.push(...batch.slice(0, LATEST_EVENTS)) >= LATEST_EVENTS) break;
  }
  const rows = found.slice(0, LATEST_EVENTS).map((line) => {
    /** @type {{offset: number, time: string, name: string, nquads: string}} */
    const { offset, time, name, nquads } = JSON.parse(line);
    const graph = ` ${name.startsWith("_:") ? name : `<${name}>`} .`;
    const quads = nquads.split("\n").filter((quad) => quad.endsWith(graph));
    const triples = quads.map((quad) =>
      quad.slice(0, -graph.length).replace(/\^\^<[^>]*XMLSchema#(\w+)>$/, "^^xsd:$1"),
    );
    const text = triples.join("\n").replace(/^(\S+) <\S+22-rdf-syntax-ns#type>/gm, "$1 a");
    const shown = text.length > LONGEST_EVENT ? `${text.slice(0, LONGEST_EVENT)}…` : text;
    return [number(offset), element("time", {}, clock(time)), element("pre", {}, briefly(shown))];
  });
  return table(["Offset", "Time (UTC)", "Triples"], rows.reverse());
}

/** @param {number} seconds */
function duration(seconds) {
  const units = Object.entries({ days: 86_400, hours: 3600, min: 60 });
  const [unit, length] = units.find(([, length]) => seconds >= 2 * length) ?? ["s", 1];
  return `${number(Math.max(0, seconds) / length)} ${unit}`;
}

/** @param {import("./api.js").Visit} visit */
export function streams({ signal, parameters }) {
  const [side, title, facts] = [sidebar("streams"), element("h1"), element("dl", { className: "figures" })];
  const events = scroller("Latest events");
  const card = element("div", { className: "card" }, element("h2", {}, "Latest events"), events);
  const panel = element("section");
  let chosen = parameters.get("name") ?? undefined;
  /** @type {{time: number, offsets: Map<string, number>}[]} */
  let looks = [];
  repeat(signal, async () => {
    /** @type {Stream[]} */
    const all = await get("streams", signal);
    const time = performance.now() / 1000;
    looks = [...looks, { time, offsets: new Map(all.map(({ name, offset }) => [name, offset])) }].slice(-RATE_LOOKS);
    const rate = (/** @type {Stream} */ { name, offset }) =>
      looks.length > 1 ? number(Math.max(0, offset - (looks[0].offsets.get(name) ?? 0)) / (time - looks[0].time)) : "…";
    chosen ??= all[0]?.name;
    side.show(
      all.map((one) => ({ name: one.name, note: `${rate(one)} events/s` })),
      chosen,
    );
    const stream = all.find(({ name }) => name === chosen);
    if (!stream) {
      const advice = "There are no streams yet. Publishing makes one: tripletide publish NAME FILE";
      return fill(panel, hint(chosen ? `There is no stream ${chosen}.` : advice));
    }
    if (!title.isConnected) panel.replaceChildren(element("div", { className: "title" }, title), facts, card);
    fill(title, stream.name);
    const values = {
      "Events a second": rate(stream),
      "Watermark lag": stream.watermark ? duration((Date.now() - Date.parse(stream.watermark)) / 1000) : "none",
      "Events kept": number(stream.events),
      "Late events": number(stream.late),
      "On disk": `${number(stream.bytes / 1e6)} MB`,
    };
    fill(facts, ...figures(values));
    fill(events, await latestEvents(stream, signal).catch((error) => hint(explain(error))));
  });
  return [side.node, panel];
}
