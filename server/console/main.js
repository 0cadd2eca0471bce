// Shows the view that the address names, or asks for a token.

import { token } from "./api.js";
import { containers } from "./containers.js";
import { element, hint, labelled } from "./dom.js";
import { editor } from "./editor.js";
import { proofs } from "./proofs.js";
import { queries } from "./queries.js";
import { streams } from "./streams.js";

const VIEWS = new Map(Object.entries({ queries, new: editor, streams, proofs, containers }));
const [main, trouble, signOut] = ["main", "#trouble", "#sign-out"].map(
  (selector) => /** @type {HTMLElement} */ (document.querySelector(selector)),
);
let visit = new AbortController();

function leave() {
  visit.abort();
  visit = new AbortController();
  trouble.hidden = true;
}

function show() {
  leave();
  const [, section, search] = /^#\/(\w+)\??(.*)/.exec(location.hash) ?? ["", "queries", ""];
  const view = VIEWS.get(section) ?? queries;
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = link.getAttribute("href") === `#/${view === editor || view === queries ? "queries" : section}`;
    link.ariaCurrent = isCurrent ? "page" : null;
  }
  signOut.hidden = !token.get();
  main.replaceChildren(...view({ signal: visit.signal, parameters: new URLSearchParams(search) }));
}

function askForToken() {
  leave();
  // Anything else cannot be sent in a header.
  const input = element("input", { type: "password", required: true, autocomplete: "off", pattern: "[ -~]+" });
  const form = element(
    "form",
    { className: "card narrow" },
    element("h1", {}, "Sign in"),
    token.get()
      ? element("p", { className: "fault", role: "alert" }, "That token is not valid, or has been withdrawn.")
      : hint("This server needs a token. It is kept until this tab closes."),
    labelled("Token", input),
    element("button", { className: "primary" }, "Sign in"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    show();
  };
  token.set("");
  signOut.hidden = true;
  main.replaceChildren(form);
  input.focus();
}

signOut.onclick = () => {
  token.set("");
  show();
};
addEventListener("unauthorized", askForToken);
addEventListener("hashchange", () => {
  show();
  if (!main.contains(document.activeElement)) main.focus({ preventScroll: true });
});
show();
