// Keeps the overview live, says when it no longer is, and works the switch's dialog.
const POLL_MS = 1000;
const LOST_MS = 4000;
const UNTOUCHED_MS = 120000;
const OUTCOME_MS = 15000;
const UNCONFIRMED = 503; // the switch may be recorded all the same

const byId = (id) => document.getElementById(id);
const drawn = new Map();
let version = "";
let heardAt = performance.now();
let serverTime = null; // at `heardAt`; a panel's own clock may be far off

function ago(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit} ago`;
}

function tick() {
  const quietMs = performance.now() - heardAt;
  byId("lost").hidden = quietMs < LOST_MS;
  byId("lost-for").textContent = ago(quietMs / 1000);
  for (const age of serverTime ? document.querySelectorAll("[data-since]") : []) {
    age.textContent = `· ${ago(serverTime + quietMs / 1000 - age.dataset.since)}`;
  }
}

function swapIn(html) {
  for (const part of new DOMParser().parseFromString(html, "text/html").querySelectorAll("[data-live]")) {
    // A part that has not changed stays, so that a finger on the switch is not lost.
    if (drawn.get(part.id) === part.outerHTML) continue;
    drawn.set(part.id, part.outerHTML);
    const scrolled = byId(part.id).querySelector(".scroll")?.scrollLeft;
    byId(part.id).replaceWith(part);
    if (scrolled) part.querySelector(".scroll")?.scrollTo(scrolled, 0);
  }
}

async function poll() {
  try {
    const response = await fetch(`/?has=${version}`, { signal: AbortSignal.timeout(LOST_MS) });
    if (response.redirected) location.assign("/login");
    if (response.ok && response.headers.has("Millside-Version")) {
      if (response.status === 200) swapIn(await response.text());
      version = response.headers.get("Millside-Version");
      serverTime = Number(response.headers.get("Millside-Time"));
      heardAt = performance.now();
    }
  } catch {
    // `tick` tells of it, once it has lasted.
  }
  tick();
  setTimeout(poll, POLL_MS);
}

const dialog = document.querySelector("dialog");
const form = dialog.querySelector("form");
let closing;

// Left open, the dialog would hide alarms and hold a password.
function closeAfter(ms) {
  clearTimeout(closing);
  closing = setTimeout(() => dialog.close(), ms);
}

function show(outcome) {
  byId("outcome").textContent = outcome;
  byId("done").hidden = !outcome;
  form.hidden = Boolean(outcome);
  closeAfter(outcome ? OUTCOME_MS : UNTOUCHED_MS);
}

function ask({ action, path, title, effect, confirm, latch, named }) {
  form.elements.latch.value = latch ?? "";
  form.elements.named.value = named ?? "";
  form.action = path ?? `/fallback/${action}`;
  byId("question").textContent = title;
  byId("effect").textContent = effect;
  byId("confirm").textContent = confirm;
  byId("complaint").textContent = "";
  for (const reason of form.querySelectorAll("[data-for]")) reason.hidden = !reason.dataset.for.includes(action);
  show("");
  dialog.showModal();
}

async function submit(event) {
  event.preventDefault();
  byId("confirm").disabled = true;
  try {
    const body = new URLSearchParams(new FormData(form));
    const response = await fetch(form.action, { method: "POST", body, signal: AbortSignal.timeout(15000) });
    if (response.redirected) location.assign("/login");
    else if (response.ok) show(await response.text());
    else if (response.status === UNCONFIRMED) byId("complaint").textContent = await response.text();
    else byId("complaint").textContent = `Nothing was switched. ${await response.text()}`;
  } catch {
    byId("complaint").textContent = "Millside did not answer. Once the page is live again, look at the switch.";
  }
  form.elements.password.value = "";
  byId("confirm").disabled = false;
}

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-action]");
  if (opener) ask(opener.dataset);
  if (target.dataset.for) {
    form.elements.reason.value = target.textContent;
    form.elements.name.focus();
  }
});
for (const id of ["cancel", "close"]) byId(id).addEventListener("click", () => dialog.close());
for (const kind of ["input", "pointerdown"]) form.addEventListener(kind, () => closeAfter(UNTOUCHED_MS));
form.addEventListener("submit", submit);
dialog.addEventListener("close", () => {
  clearTimeout(closing);
  form.reset();
});
for (const part of document.querySelectorAll("[data-live]")) drawn.set(part.id, part.outerHTML);
setInterval(tick, POLL_MS / 2);
poll();
