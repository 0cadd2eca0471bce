// Values over time, and the latest values side by side.

import { element, fill, hint } from "./dom.js";

/** @typedef {[string, number][]} Points Each with the name of its series. */

const COLOURS = ["#1f8bb4", "#e0801a", "#2e9e5b", "#d0456b", "#8b68d8", "#9a7b2e", "#5f7d95", "#c457b8"];
const MOST_BARS = 25;
const HEIGHT = 300;

/**
 * A function that draws the points of some times, in seconds since 1970.
 * @param {HTMLElement} parent
 * @param {AbortSignal} signal
 */
export function timeChart(parent, signal) {
  /** @type {import("uplot") | undefined} */
  let plot;
  /** @type {string[]} */
  let drawn = [];
  const more = hint("");
  const resizes = new ResizeObserver(
    () => parent.hidden || plot?.setSize({ width: parent.clientWidth, height: HEIGHT }),
  );
  resizes.observe(parent);
  signal.addEventListener("abort", () => {
    resizes.disconnect();
    plot?.destroy();
  });

  return (/** @type {[number, Points][]} */ history) => {
    const all = new Set(history.toReversed().flatMap(([, points]) => points.map(([name]) => name)));
    const names = [...all].slice(0, COLOURS.length).sort();
    more.textContent = all.size > names.length ? `The latest ${names.length} of ${all.size} series are shown.` : "";
    const ordered = history
      .map(([time, points]) => ({ time, values: new Map(points) }))
      .sort((a, b) => a.time - b.time);
    /** @type {import("uplot").AlignedData} */
    const data = [
      ordered.map(({ time }) => time),
      ...names.map((name) => ordered.map(({ values }) => values.get(name))),
    ];
    if (plot && names.join("\n") === drawn.join("\n")) {
      plot.setData(data);
    } else {
      plot?.destroy();
      drawn = names;
      const style = getComputedStyle(parent);
      const line = { stroke: style.borderColor, width: 1 };
      const axis = { stroke: style.color, grid: line, ticks: line };
      const series = names.map((label, at) => ({ label, stroke: COLOURS[at], width: 2 }));
      const utc = (/** @type {number} */ seconds) => new Date(seconds * 1000).toISOString();
      /** @type {import("uplot").Options} */
      const options = {
        width: parent.clientWidth,
        height: HEIGHT,
        series: [{ label: "UTC", value: (_, time) => (time === null ? "" : utc(time).slice(11, 19)) }, ...series],
        axes: [
          {
            ...axis,
            space: 90,
            values: (_, times, _axis, _space, step) => times.map((time) => label(utc(time), step)),
          },
          axis,
        ],
        cursor: { drag: { x: false } },
      };
      plot = new uPlot(options, data, parent);
      parent.append(more);
    }
    if ((plot.cursor.left ?? -1) < 0) plot.setLegend({ idx: ordered.length - 1 });
  };
}

/**
 * As much of an ISO time as tells it from another a step away.
 * @param {string} time
 * @param {number} step
 */
const label = (time, step) => (step >= 86_400 ? time.slice(0, 10) : time.slice(11, step < 1 ? 23 : 19));

/**
 * @param {HTMLElement} parent
 * @param {Points} points
 */
export function barChart(parent, points) {
  const shown = points.toSorted((a, b) => b[1] - a[1]).slice(0, MOST_BARS);
  const values = [0, ...shown.map(([, value]) => value)];
  const [least, span] = [Math.min(...values), Math.max(...values) - Math.min(...values) || 1];
  const bars = shown.flatMap(([name, value]) => {
    const bar = element("div", { className: "bar" });
    bar.style.marginLeft = `${(100 * (Math.min(value, 0) - least)) / span}%`;
    bar.style.width = `${(100 * Math.abs(value)) / span}%`;
    const text = value.toLocaleString("en", { maximumSignificantDigits: 6 });
    return [element("span", {}, name), element("div", {}, bar), element("span", { className: "number" }, text)];
  });
  fill(parent, ...bars, points.length > MOST_BARS && hint(`The greatest ${MOST_BARS} are shown.`));
}
