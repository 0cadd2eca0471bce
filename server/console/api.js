// Talks to the server. Paths are relative, so that the console also works behind a proxy's prefix.

/** @typedef {{signal: AbortSignal, parameters: URLSearchParams}} Visit What a view is given. The signal ends it. */

export class Problem extends Error {
  /** @param {{status: number, detail: string, cause?: string, line?: number, column?: number}} members */
  constructor(members) {
    super(members.detail);
    this.members = members;
  }
}

/** It lasts as long as the tab, and is never in a URL or a cookie. */
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (/** @type {string} */ value) => sessionStorage.setItem("token", value),
};

/**
 * @param {string[]} segments
 * @param {Record<string, string>} parameters
 */
export const path = (segments, parameters = {}) =>
  `${segments.map(encodeURIComponent).join("/")}?${new URLSearchParams(parameters)}`;

/**
 * @param {string} url
 * @param {RequestInit} options
 */
export async function request(url, options) {
  const headers = { Accept: "application/json", ...(token.get() ? { Authorization: `Bearer ${token.get()}` } : {}) };
  const response = await fetch(url, { ...options, headers });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ status: response.status, detail: response.statusText }));
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  throw new Problem(problem);
}

/**
 * @param {string} url
 * @param {AbortSignal} signal
 */
export const get = async (url, signal) => (await request(url, { signal })).json();

/**
 * Gives the lines of a response as they come, some at a time.
 * @param {string} url
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<string[]>}
 */
export async function* lines(url, signal) {
  const reader = (await request(url, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  try {
    for (let chunk; (chunk = (await reader?.read())?.value) !== undefined;) {
      const whole = chunk.split("\n");
      whole[0] = unfinished + whole[0];
      unfinished = whole.pop() ?? "";
      yield whole;
    }
  } finally {
    reader?.cancel().catch(() => {});
  }
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Problem ? error.message : "The server cannot be reached.");

/**
 * Does some work about once a second until the signal, and says so at the top of the page while it fails.
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} work
 */
export async function repeat(signal, work) {
  const trouble = /** @type {HTMLElement} */ (document.getElementById("trouble"));
  let said = "";
  while (!signal.aborted) {
    const start = performance.now();
    try {
      await work();
      if (trouble.textContent === said) trouble.hidden = true;
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Problem)) console.error(error);
      [trouble.textContent, trouble.hidden] = [(said = explain(error)), false];
    }
    // A server with very many queries must not spend its time listing them.
    const pause = Math.min(Math.max(1000, 10 * (performance.now() - start)), said ? 1000 : 10_000);
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}
