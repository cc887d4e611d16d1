// Archived text is fetched only when it is asked for, and shown as plain text.

import { UNREACHABLE, ask } from "./page.js";

async function toggleText(button) {
  const viewer = button.parentElement.querySelector("pre");
  const opens = button.ariaExpanded === "false";
  for (const other of button.parentElement.querySelectorAll("button")) other.ariaExpanded = "false";
  button.ariaExpanded = String(opens);
  viewer.hidden = !opens;
  viewer.textContent = "";
  if (!opens) return;
  const response = await ask(`/dashboard/texts/${button.dataset.pointer}`);
  const text = response ? await response.text() : UNREACHABLE;
  if (button.ariaExpanded === "true") viewer.textContent = text;
}

for (const button of document.querySelectorAll("[data-pointer]")) {
  button.addEventListener("click", () => toggleText(button));
}
