// Saves one setting at a time. Rows that are not being edited follow the file.

import { REFRESH_MS, UNREACHABLE, ask, freshPage, update } from "./page.js";

const rows = [...document.querySelectorAll(".setting")];
const fieldOf = (row) => row.querySelector("input, select");
const isEdited = (row) => fieldOf(row).value !== row.dataset.value;

// One request at a time, so that an older page never arrives after a newer save.
let queue = Promise.resolve();
const inTurn = (work) => (queue = queue.then(work).catch(() => {}));

function sayOutcome(row, message, { failed = false, canRetry = false } = {}) {
  const state = row.querySelector("[role=status]");
  state.textContent = message;
  state.className = failed ? "note loss" : "note gain";
  fieldOf(row).ariaInvalid = String(failed);
  row.querySelector(".retry").hidden = !canRetry;
}

async function followFile() {
  const page = await freshPage();
  const following = rows.filter((row) => !isEdited(row));
  for (const row of following) {
    if (page.getElementById(row.id).dataset.version !== row.dataset.version) sayOutcome(row, "");
  }
  update(page, (element) => rows.includes(element) && !following.includes(element));
  for (const row of following.filter(isEdited)) fieldOf(row).value = row.dataset.value;
}

async function answerIn(response) {
  if (!response) return { message: UNREACHABLE };
  const isJson = response.headers.get("content-type") === "application/json";
  return isJson ? response.json() : { message: await response.text() };
}

/** A value of null returns to the default. */
async function save(row, value, typed) {
  const response = await ask(`/dashboard/settings/${fieldOf(row).name}`, {
    method: "PUT",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ value, version: row.dataset.version }),
  });
  const answer = await answerIn(response);
  row.dataset.version = answer.version ?? row.dataset.version;
  if (!response?.ok) {
    // A value that was refused would be refused again, and Reset is its own way to try again.
    const canRetry = value !== null && response?.status !== 422;
    sayOutcome(row, `Not saved: ${answer.message}`, { failed: true, canRetry });
    return;
  }
  row.dataset.value = typed;
  await followFile().finally(() => sayOutcome(row, answer.message));
}

function watch(row) {
  const field = fieldOf(row);
  let sending;

  function send(value) {
    if (value === sending) return; // Enter both changes the field and submits its form.
    const typed = field.value;
    sending = value;
    inTurn(() => save(row, value, typed)).then(() => (sending = undefined));
  }

  field.addEventListener("input", () => sayOutcome(row, ""));
  field.addEventListener("change", () => send(field.value));
  row.addEventListener("submit", (event) => {
    event.preventDefault();
    field.focus();
    if (isEdited(row)) send(field.value);
  });
  row.querySelector(".reset").addEventListener("click", () => {
    field.focus();
    send(null);
  });
}

async function tick() {
  if (!document.hidden) await inTurn(followFile);
  setTimeout(tick, REFRESH_MS);
}

rows.forEach(watch);
setTimeout(tick, REFRESH_MS);
