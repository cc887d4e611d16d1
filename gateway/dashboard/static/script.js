const ask = (path, options) => fetch(path, { ...options, headers: { "x-requested-with": "dashboard", ...options?.headers } });
const UNREACHABLE = "The gateway does not answer.";
const REFRESH_MS = 2000;

function keepLive(toggle) {
  const main = document.querySelector("main");
  let shown = main.innerHTML;
  const isOn = () => toggle.ariaPressed === "true";

  function swap(html) {
    const focused = document.activeElement;
    const selector = focused.id ? `#${CSS.escape(focused.id)}` : `a[href="${CSS.escape(focused.getAttribute("href"))}"]:not([tabindex])`;
    const hadFocus = main.contains(focused);
    const scrolled = [...main.querySelectorAll(".scroll")].map((table) => [table.id, table.scrollLeft]);
    main.innerHTML = shown = html;
    for (const [id, left] of scrolled) document.getElementById(id)?.scrollTo(left, 0);
    if (hadFocus) main.querySelector(selector)?.focus({ preventScroll: true });
  }

  async function refresh() {
    const response = await ask(location.pathname + location.search);
    if (response.status === 401) return location.reload(); // The sign-in page says why.
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const html = page.querySelector("main").innerHTML;
    document.getElementById("mode").textContent = page.getElementById("mode").textContent;
    if (html !== shown && isOn() && getSelection().isCollapsed) swap(html);
  }

  async function tick() {
    if (isOn() && !document.hidden) {
      const reached = await refresh().then(() => true, () => false);
      toggle.classList.toggle("loss", !reached);
      if (isOn()) toggle.textContent = reached ? "Live" : "Offline";
    }
    setTimeout(tick, REFRESH_MS);
  }

  toggle.addEventListener("click", () => {
    toggle.ariaPressed = String(!isOn());
    toggle.textContent = isOn() ? "Live" : "Paused";
  });
  setTimeout(tick, REFRESH_MS);
}

function showTextOnClick(button) {
  button.addEventListener("click", async () => {
    const viewer = button.parentElement.querySelector("pre");
    const opens = button.ariaExpanded === "false";
    for (const other of button.parentElement.querySelectorAll("button")) other.ariaExpanded = "false";
    button.ariaExpanded = String(opens);
    viewer.hidden = !opens;
    viewer.textContent = "";
    if (!opens) return;
    const text = await ask(`/dashboard/texts/${button.dataset.pointer}`).then((it) => it.text(), () => UNREACHABLE);
    if (button.ariaExpanded === "true") viewer.textContent = text;
  });
}

function saveOnChange(setting) {
  const [field, reset, state] = ["input, select", "button", "[role=status]"].map((it) => setting.querySelector(it));

  async function save(value) {
    const options = { method: "PUT", headers: { "content-type": "application/json" }, body: JSON.stringify({ value }) };
    const response = await ask(`/dashboard/settings/${field.name}`, options).catch(() => null);
    if (response?.ok) {
      const saved = await response.json();
      field.value = saved.value;
      document.getElementById("mode").textContent = `${saved.mode} mode`;
      state.textContent = "Saved.";
    } else {
      const cause = response ? await response.text() : UNREACHABLE;
      state.textContent = `Not saved: ${cause.replace(`setting ${field.name}: `, "")}`;
    }
    field.ariaInvalid = String(!response?.ok);
    state.className = response?.ok ? "note gain" : "note loss";
    reset.disabled = field.value === setting.dataset.default;
  }

  field.addEventListener("change", () => save(field.value));
  reset.addEventListener("click", () => save("").then(() => field.focus()));
}

document.querySelectorAll("#live").forEach(keepLive);
document.querySelectorAll("[data-pointer]").forEach(showTextOnClick);
document.querySelectorAll(".setting").forEach(saveOnChange);
