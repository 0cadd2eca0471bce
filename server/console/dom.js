// Builds elements. Text only ever becomes text nodes, so nothing that users write can become markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...Child} children
 */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...present(children));
  return made;
}

/** @param {Child[]} children */
const present = (children) => children.filter((child) => typeof child === "string" || child instanceof Node);

/**
 * Replaces what an element holds, unless that would change nothing, and keeps the keyboard's place.
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const fresh = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const old = parent.childNodes;
  if (old.length === fresh.length && fresh.every((child, at) => child.isEqualNode(old[at]))) return;
  const focused = document.activeElement;
  const href = parent.contains(focused) && focused?.getAttribute("href");
  parent.replaceChildren(...fresh);
  if (href) [...parent.querySelectorAll("a")].find((link) => link.getAttribute("href") === href)?.focus();
}

/**
 * The address of a view.
 * @param {string} section
 * @param {Record<string, string>} parameters
 */
export const address = (section, parameters = {}) =>
  `#/${section}?${new URLSearchParams(parameters)}`.replace(/\?$/, "");

/** @param {number} value */
export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 2 : 0 });

/** @param {string | null} time */
export const clock = (time) => (time ? time.replace("T", " ").replace(/(?:(\.\d{1,3})\d*)?Z$/, "$1") : "none");

/** @param {string} text */
export const hint = (text) => element("p", { className: "hint" }, text);

/**
 * @param {string} text
 * @param {HTMLElement} control
 */
export const labelled = (text, control) => element("label", {}, element("span", {}, text), control);

/** @param {Record<string, string>} values */
export const figures = (values) =>
  Object.entries(values).map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const head = element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text)));
  const body = rows.map((row) => element("tr", {}, ...row.map((cell) => element("td", {}, cell))));
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...body));
}

/**
 * A box that scrolls, by keyboard too.
 * @param {string} ariaLabel
 */
export const scroller = (ariaLabel) =>
  element("div", { className: "scroller", role: "region", tabIndex: 0, ariaLabel });

const LONGEST_LIST = 200;

/**
 * The links at the side of a section, with a search where there are many.
 * @param {string} section
 */
export function sidebar(section) {
  const list = element("ul");
  const search = element("input", { type: "search", ariaLabel: `Find ${section}`, placeholder: "Find", hidden: true });
  /**
   * @param {{name: string, note: string}[]} items
   * @param {string | undefined} chosen
   */
  function show(items, chosen) {
    search.hidden = items.length < 12 && !search.value;
    search.oninput = () => show(items, chosen);
    const found = items.filter(({ name }) => name.toLowerCase().includes(search.value.toLowerCase()));
    const links = found.slice(0, LONGEST_LIST).map(({ name, note }) => {
      const properties = { href: address(section, { name }), ariaCurrent: name === chosen ? "page" : null };
      return element("li", {}, element("a", properties, name, element("small", {}, note)));
    });
    const isFirst = !list.hasChildNodes();
    const rest = found.length - links.length;
    fill(list, ...links, rest > 0 && element("li", { className: "hint" }, `and ${number(rest)} more`));
    if (isFirst) list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  return { node: element("aside", { ariaLabel: section }, search, list), show };
}
