// Asking the server, and bringing the page up to date with what it renders now.

export const REFRESH_MS = 2000;
const PATIENCE_MS = 15000;

/** Gives the response, or null if the gateway cannot be reached. */
export function ask(path, options = {}) {
  const headers = { "x-requested-with": "dashboard", ...options.headers };
  return fetch(path, { ...options, headers, signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => null);
}

export const UNREACHABLE = "The gateway does not answer.";

/** This page as the server renders it now. Throws an Error that says why if it does not. */
export async function freshPage() {
  const response = await ask(location.pathname + location.search);
  if (!response) throw new Error(UNREACHABLE);
  if (response.status === 401) location.reload(); // The sign-in page says why.
  if (!response.ok) throw new Error(await response.text());
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  morph(document.getElementById("mode"), page.getElementById("mode"));
  return page;
}

function copyAttributes(shown, fresh) {
  const names = new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()]);
  names.delete("open"); // The reader opens and closes things.
  names.delete("aria-invalid");
  for (const name of names) {
    const value = fresh.getAttribute(name);
    if (value === null) shown.removeAttribute(name);
    else if (value !== shown.getAttribute(name)) shown.setAttribute(name, value);
  }
}

function morphChildren(shown, fresh, isSpared) {
  const byId = new Map([...shown.children].filter((child) => child.id).map((child) => [child.id, child]));
  let next = shown.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    const candidate = wanted.id ? byId.get(wanted.id) : next;
    const fits = candidate?.nodeName === wanted.nodeName && candidate.id === wanted.id;
    if (fits) morph(candidate, wanted, isSpared);
    if (fits && candidate === next) next = next.nextSibling;
    else shown.insertBefore(fits ? candidate : wanted, next);
  }
  while (next) {
    const leftOver = next;
    next = next.nextSibling;
    leftOver.remove();
  }
}

function morph(shown, fresh, isSpared = () => false) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element)) {
    shown.nodeValue = fresh.nodeValue;
  } else if (!shown.hasAttribute("data-script-owned") && !isSpared(shown)) {
    copyAttributes(shown, fresh);
    morphChildren(shown, fresh, isSpared);
  }
}

/** Changes only what differs. An element with an id stays the same element, and so keeps its focus and scroll. */
export function update(page, isSpared) {
  const focused = document.activeElement;
  morph(document.querySelector("main"), page.querySelector("main"), isSpared);
  if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // Moving an element drops its focus.
}

// Back may bring a page from the browser's memory: with old values, or after signing out.
addEventListener("pageshow", (event) => event.persisted && location.reload());
