// Shows RDF terms and the text of queries.

import { element } from "./dom.js";

/** @typedef {{type: string, value: string, datatype?: string, "xml:lang"?: string}} Term */

const NUMERIC = /XMLSchema#(decimal|double|float|\w*(int|integer|long|short|byte))$/i;
const LONGEST_VALUE = 500;
/** In order of precedence. Only the colour depends on these; the server finds the errors. */
const TOKENS = {
  comment: /#.*/,
  iri: /<[^\s<>"{}|^`]*>/,
  string: /"""[^]*?"""|'''[^]*?'''|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'/,
  variable: /[?$][\p{L}\p{N}_]+/u,
  name: /(?<![\p{L}\p{N}_-])[\p{L}\p{N}_-]*:(?:[\p{L}\p{N}_.%-]*[\p{L}\p{N}_])?/u,
  number: /\b(?:\d[\w.]*\b|P(?:T|\d)[\dDTHMS.]+\b|true\b|false\b)/,
  keyword: /\b[A-Za-z_]\w*/,
};
const TOKEN = new RegExp(
  Object.entries(TOKENS)
    .map(([kind, pattern]) => `(?<${kind}>${pattern.source})`)
    .join("|"),
  "gu",
);
/** More than this is shown without colour, so that typing stays quick. */
const LONGEST_COLOURED = 50_000;

/**
 * SPARQL or Turtle, in coloured pieces.
 * @param {string} text
 */
export function highlight(text) {
  const pieces = new DocumentFragment();
  let done = 0;
  for (const match of text.slice(0, LONGEST_COLOURED).matchAll(TOKEN)) {
    const className = Object.keys(TOKENS).find((kind) => match.groups?.[kind] !== undefined);
    pieces.append(text.slice(done, match.index), element("span", { className }, match[0]));
    done = match.index + match[0].length;
  }
  pieces.append(text.slice(done));
  return pieces;
}

/**
 * Triples, with each IRI cut to its last part. Pointing at one shows it whole.
 * @param {string} text
 */
export function briefly(text) {
  const pieces = highlight(text);
  for (const iri of pieces.querySelectorAll("span")) {
    const last = iri.className === "iri" && /[/#:]([^/#:>]+)>$/.exec(iri.textContent ?? "")?.[1];
    if (last) [iri.title, iri.textContent] = [iri.textContent ?? "", `…${last}`];
  }
  return pieces;
}

/** @param {Term | undefined} term */
export const isNumber = (term) => NUMERIC.test(term?.datatype ?? "") && Number.isFinite(Number(term?.value));

/**
 * A function that writes terms briefly, with the prefixes that a query declares.
 * @param {string} query
 */
export function abbreviator(query) {
  const prefixes = [...query.matchAll(/PREFIX\s+([^\s:]*:)\s*<([^>]*)>/gi)].sort((a, b) => b[2].length - a[2].length);
  return (/** @type {Term | undefined} */ term) => {
    if (!term) return "";
    const [, prefix, namespace] = prefixes.find(([, , iri]) => term.value.startsWith(iri)) ?? [];
    if (term.type === "uri") return prefix ? prefix + term.value.slice(namespace?.length) : `<${term.value}>`;
    const text = term.value.length > LONGEST_VALUE ? `${term.value.slice(0, LONGEST_VALUE)}…` : term.value;
    return term.type === "bnode" ? `_:${text}` : text + (term["xml:lang"] ? ` @${term["xml:lang"]}` : "");
  };
}
