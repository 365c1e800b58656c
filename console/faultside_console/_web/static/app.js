// Keeps [data-live] regions fresh, shows times in the reader's zone and copies text. The pages work without it.
"use strict";

const SHORTEST_WAIT_MS = 3000;
const button = document.getElementById("live");
const served = new Map(); // each region's HTML as the server sent it, by id
const TROUBLES = { 0: "Signed out", 401: "Signed out", 403: "Signed out", 404: "No longer stored" }; // 0 is a redirect
let paused = false;

const clock = new Intl.DateTimeFormat(undefined, {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23",
});

function ago(date) {
  const seconds = (Date.now() - date) / 1000;
  if (seconds < -60 || seconds >= 86400) return clock.format(date);
  if (seconds < 60) return "just now";
  return seconds < 3600 ? `${Math.floor(seconds / 60)} min ago` : `${Math.floor(seconds / 3600)} h ago`;
}

function showTimes() {
  for (const time of document.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    if (Number.isNaN(date.getTime())) continue;
    const text = time.dataset.style === "ago" ? ago(date) : clock.format(date);
    if (time.textContent !== text) time.textContent = text;
    time.title = time.dateTime;
  }
}

function regions(page) {
  return [...page.querySelectorAll("[data-live]:not([data-live=parts])")];
}

function remember() {
  for (const region of regions(document)) if (!served.has(region.id)) served.set(region.id, region.outerHTML);
}

// Text that is being selected stays put. Open sections and the keyboard's place carry over.
function replace(region, fresh) {
  const selection = getSelection();
  if (served.get(region.id) === fresh.outerHTML) return;
  if (!selection.isCollapsed && region.contains(selection.anchorNode)) return;
  served.set(region.id, fresh.outerHTML);
  const opened = [...region.querySelectorAll("details[open][id]")].map((details) => details.id);
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const name = (element) => element.getAttribute("href") ?? element.parentElement.id;
  region.replaceWith(fresh);
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  if (focused) {
    [...fresh.querySelectorAll(focused.tagName)].find((each) => name(each) === name(focused))?.focus({ preventScroll: true });
  }
}

async function refresh() {
  const response = await fetch(location.origin + location.pathname + location.search, {
    headers: { "X-Requested-With": "fetch" }, // so that a refusal does not make the browser ask for a password
    redirect: "manual", // a proxy's way to its own sign-in page
    signal: AbortSignal.timeout(30000),
  });
  if (!response.ok) return TROUBLES[response.status] ?? "Offline";
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const region of regions(document)) {
    const fresh = page.getElementById(region.id);
    if (fresh) replace(region, fresh);
    else location.reload();
  }
  remember();
  showTimes();
  showCopyButtons();
  return "Live";
}

function showState(state) {
  button.textContent = state === "Signed out" ? "Sign in again" : state;
  button.dataset.state = state;
  button.title = state === "Signed out" ? "The server no longer takes this token" : paused ? "Resume updates" : "Pause updates";
  button.hidden = regions(document).length === 0;
}

async function keepFresh() {
  const started = performance.now();
  if (!paused && !document.hidden) {
    const state = await refresh().catch(() => "Offline");
    showState(paused ? "Paused" : state);
  }
  // A slow server is asked less often, so that open tabs cannot keep it from its real work.
  const wait = Math.min(60000, Math.max(SHORTEST_WAIT_MS, 20 * (performance.now() - started)));
  if (regions(document).length) setTimeout(keepFresh, wait);
}

function openTarget() {
  document.querySelector("details:target, :is(li, tr):target details")?.setAttribute("open", "");
}

function showCopyButtons() {
  for (const copier of document.querySelectorAll("[data-copy]")) copier.hidden = false;
}

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Over plain HTTP, only localhost has the clipboard API.
  const give = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", give, { once: true });
  if (!document.execCommand("copy")) throw new Error("refused");
}

document.addEventListener("click", async ({ target }) => {
  const copier = target.closest("[data-copy]");
  if (!copier) return;
  copier.dataset.name ??= copier.textContent;
  copier.textContent = await copy(document.getElementById(copier.dataset.copy).textContent).then(() => "Copied", () => "Not copied");
  setTimeout(() => (copier.textContent = copier.dataset.name), 2000);
});

// A closed menu has room for only the start of what a mode means.
document.addEventListener("change", ({ target }) => {
  if (!target.matches(".correct select")) return;
  const meaning = target.form.querySelector(".meaning");
  meaning.textContent = target.selectedOptions[0].title;
  meaning.hidden = !meaning.textContent;
});

button.addEventListener("click", () => {
  if (button.dataset.state === "Signed out") return location.reload();
  paused = !paused;
  showState(paused ? "Paused" : "Live");
});

// Filters that are not set stay out of the URL.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.matches(".filters")) for (const [name, value] of [...formData]) if (!value) formData.delete(name);
}, true);

// An alert's link is often opened on a phone, where the filters would fill the first screen.
if (matchMedia("(max-width: 44rem)").matches) document.querySelector(".filtering")?.removeAttribute("open");

addEventListener("hashchange", openTarget);
addEventListener("load", openTarget);
remember();
showTimes();
showCopyButtons();
showState("Live");
setInterval(showTimes, 30000);
if (regions(document).length) setTimeout(keepFresh, SHORTEST_WAIT_MS);
