// Fetches the page that the address names, and again as it changes. The gateway has escaped all that is in it.

const REFRESH_MS = 1000;
// After the queue moves, a click meant for one item must not land on another.
const SETTLE_MS = 600;
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

const byId = (id) => document.getElementById(id);
const [page, notice, signIn, signOut] = ["page", "notice", "sign-in", "sign-out"].map(byId);
const words = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
let shown = "";
let latestRequest = 0;

function say(text, kind = "") {
  notice.textContent = text;
  notice.className = kind;
}

function setToken(token) {
  token ? sessionStorage.setItem("token", token) : sessionStorage.removeItem("token");
  signIn.hidden = Boolean(token);
  signOut.hidden = !token;
  if (!token) {
    page.replaceChildren();
    shown = "";
    byId("token").focus();
  }
}

async function ask(path, options = {}) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The gateway cannot be reached, so this may be out of date.");
  });
  if (response.ok) return response.text();
  if (response.status === 401 || response.status === 403) setToken(null);
  throw new Error((await response.json()).error);
}

function tellTimes() {
  for (const time of page.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    const seconds = Math.max(0, (Date.now() - moment) / 1000);
    const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? UNITS.at(-1);
    time.textContent = words.format(-Math.floor(seconds / size), unit);
    time.title = moment.toLocaleString();
  }
}

const items = () => [...page.querySelectorAll("article")];

function show(html) {
  const [focused, before] = [document.activeElement, items().map((item) => item.id)];
  const key = page.contains(focused) && (focused.id || focused.getAttribute("href"));
  page.innerHTML = shown = html;
  if (key) (byId(key) ?? page.querySelector(`a[href="${CSS.escape(key)}"]`))?.focus({ preventScroll: true });
  if (before.some((id, index) => id !== items()[index]?.id)) {
    const buttons = [...page.querySelectorAll("[data-post]")];
    buttons.forEach((button) => (button.ariaDisabled = "true"));
    setTimeout(() => buttons.forEach((button) => (button.ariaDisabled = null)), SETTLE_MS);
  }
  const waiting = byId("tab-queue").querySelector(".badge")?.textContent;
  document.title = waiting ? `(${waiting}) Stipule` : "Stipule";
}

// A contract that a link has chosen stays chosen on the other pages.
function withContract(query) {
  const parameters = new URLSearchParams(query);
  const contract = parameters.get("contract") ?? sessionStorage.getItem("contract");
  if (contract) {
    sessionStorage.setItem("contract", contract);
    parameters.set("contract", contract);
  }
  return parameters;
}

async function refresh() {
  if (!sessionStorage.getItem("token")) return;
  const request = ++latestRequest;
  try {
    const [name, ...query] = (location.hash.slice(1) || "queue").split("?");
    const html = await ask(`/console/page/${encodeURIComponent(name)}?${withContract(query.join("?"))}`);
    const isTyping = page.querySelector("form:focus-within");
    if (request === latestRequest && html !== shown && !isTyping && !signOut.hidden) show(html);
    if (notice.className === "stale") say("");
  } catch (error) {
    say(error.message, "stale");
  }
  tellTimes();
}

function followAddress() {
  // `stipule console` puts the token in the fragment, which a browser never sends.
  if (location.hash.startsWith("#token=")) {
    setToken(location.hash.slice("#token=".length));
    history.replaceState(null, "", "#queue");
  }
  refresh();
}

page.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-post]");
  if (!button || button.ariaDisabled) return;
  const { post, body, says } = button.dataset;
  await ask(`/v1/${post}`, { method: "POST", body }).then(() => say(says), (error) => say(error.message, "failed"));
  refresh();
});

page.addEventListener("submit", (event) => {
  event.preventDefault();
  document.activeElement.blur();
  location.hash = `${event.target.dataset.page}?${new URLSearchParams(new FormData(event.target))}`;
});

signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  signIn.reset();
  refresh();
});

signOut.addEventListener("click", () => setToken(null));

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { j: 1, k: -1 }[event.key];
  if (step) items()[Math.max(0, items().indexOf(event.target.closest("article")) + step)]?.focus();
  else page.querySelectorAll("nav a")[Number(event.key) - 1]?.click();
});

addEventListener("hashchange", followAddress);
setToken(sessionStorage.getItem("token"));
followAddress();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  await refresh();
}
