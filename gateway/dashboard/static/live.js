// Keeps a page current, but never moves what the reader is using, and always says when it stands still.

import { REFRESH_MS, UNREACHABLE, freshPage, update } from "./page.js";

const toggle = document.getElementById("live");
const main = document.querySelector("main");
let isPointing = false;
let wouldLoseFocus = false;
let failure = "";

function reasonToWait() {
  if (toggle.ariaPressed === "false") return "Paused";
  if (!getSelection().isCollapsed) return "Paused while text is selected";
  if (isPointing) return "Paused under the pointer";
  return "";
}

function sayState() {
  const focusReason = wouldLoseFocus ? "Paused to keep the focused row" : "";
  const failureReason = failure === UNREACHABLE ? "Offline" : "Not updating";
  const reason = failure ? failureReason : reasonToWait() || focusReason;
  toggle.textContent = reason || "Live";
  toggle.title = failure;
  toggle.classList.toggle("loss", Boolean(failure));
  toggle.classList.toggle("running", !reason);
}

function lacksFocusedRow(page) {
  const row = document.activeElement.closest("tr[id]");
  return Boolean(row) && !page.getElementById(row.id);
}

async function tick() {
  if (toggle.ariaPressed === "true" && !document.hidden) {
    try {
      const page = await freshPage();
      failure = "";
      wouldLoseFocus = lacksFocusedRow(page);
      if (!reasonToWait() && !wouldLoseFocus) update(page);
    } catch (error) {
      failure = error.message;
    }
    sayState();
  }
  setTimeout(tick, REFRESH_MS);
}

function notePointer(target, pointerType) {
  // A finger leaves no pointer behind.
  isPointing = pointerType !== "touch" && Boolean(target?.closest("tbody tr, .plot a"));
  sayState();
}

main.addEventListener("pointerover", (event) => notePointer(event.target, event.pointerType));
main.addEventListener("pointerleave", () => notePointer(null));
document.addEventListener("selectionchange", sayState);
toggle.addEventListener("click", () => {
  toggle.ariaPressed = String(toggle.ariaPressed === "false");
  failure = "";
  sayState();
});
setTimeout(tick, REFRESH_MS);
