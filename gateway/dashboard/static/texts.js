// Archived text is fetched only when it is asked for, and shown as plain text below its pointer.

import { UNREACHABLE, ask } from "./page.js";

async function showText(details) {
  const viewer = details.querySelector("pre");
  viewer.textContent = "Loading…";
  const response = await ask(`/dashboard/texts/${details.dataset.pointer}`);
  viewer.textContent = response ? await response.text() : UNREACHABLE;
  if (details.open) details.scrollIntoView({ block: "nearest" });
}

for (const details of document.querySelectorAll("[data-pointer]")) {
  details.addEventListener("toggle", () => details.open && showText(details));
}

for (const mention of document.querySelectorAll("[data-opens]")) {
  const selector = `[data-pointer="${mention.dataset.opens}"]`;
  const details = mention.closest("section").querySelector(selector) ?? document.querySelector(selector);
  if (!details) continue;
  mention.classList.add("opens");
  mention.addEventListener("click", () => {
    details.closest(".pointers")?.setAttribute("open", "");
    details.open = true;
    details.querySelector("summary").focus();
  });
}
