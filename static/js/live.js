// Keeps regions marked data-live or data-live-every current: fetches the page again, and swaps those that differ.
import { toast } from "./ui.js";

const POINTER_REST_MS = 1200;
// On a busy installation "tasks" fires at every tick. The first few refresh at once, and the rest at this pace.
const PACE_MS = 2000;
const BURST = 4;

const stale = new Set(); // ids
const refreshedAt = new Map();
let cursor = null; // the newest event that the server has told of
let shownCursor = null; // the newest one that the list of tasks shows
let allowance = BURST;
let restUntil = 0;
let busy = false;
let pressed = null;
let pointer = { over: null, at: 0 };

export const regions = () => [...document.querySelectorAll("[data-live], [data-live-every]")];

export function subscription() {
  const tasks = regions().map((region) => region.dataset.live?.match(/^task:(.+)/)?.[1]);
  const rows = [...document.querySelectorAll("[data-live-row]")].map((row) => row.dataset.liveRow);
  return { tasks: [...new Set(tasks.filter(Boolean))].slice(0, 100), rows: rows.slice(0, 500) };
}

export function changed(affected, newest = cursor) {
  cursor = newest;
  shownCursor ??= newest;
  for (const region of affected) stale.add(region.id);
  refresh();
}

const TEXT_FIELDS = "textarea, input:not([type=hidden], [type=checkbox], [type=radio])";
const edited = (field) => field.value !== field.defaultValue;

// A person is working here, so the region must stay as it is.
function inUse(region) {
  const selection = getSelection();
  return (
    "liveHold" in region.dataset ||
    region.contains(document.fullscreenElement) ||
    region.querySelector("dialog[open], details.menu[open], .htmx-request, [data-confirming], [data-sending], [data-copied]") ||
    region.querySelector(`:is(select, ${TEXT_FIELDS}):focus`) ||
    [...region.querySelectorAll(TEXT_FIELDS)].some(edited) ||
    [...region.querySelectorAll("[type=checkbox], [type=radio]")].some((box) => box.checked !== box.defaultChecked) ||
    (selection.type === "Range" && region.contains(selection.anchorNode))
  );
}

function mustWait(region) {
  const aimedAt = region.querySelector("[data-row]") && region.contains(pointer.over) && Date.now() - pointer.at < POINTER_REST_MS;
  return aimedAt || region.contains(pressed) || inUse(region);
}

// A row changes in its place, so this is done at once and under the pointer too.
export function updateRows(rows) {
  for (const [uid, html] of Object.entries(rows)) {
    const row = document.querySelector(`[data-live-row="${uid}"]`);
    if (row && !inUse(row.closest("[data-live]") ?? row)) htmx.swap(row, html, { swapStyle: "none" });
  }
}

// The markup without what differs at every render, or is changed by the browser.
function signature(region) {
  const copy = document.implementation.createHTMLDocument().importNode(region, true); // where its pictures do not load
  for (const time of copy.querySelectorAll("[data-time]")) time.replaceWith(time.getAttribute("datetime") ?? time.dataset.at);
  for (const kept of copy.querySelectorAll("[data-live-keep]")) kept.replaceWith(kept.id);
  for (const token of copy.querySelectorAll("[name=csrfmiddlewaretoken]")) token.remove();
  for (const kept of copy.querySelectorAll("[hx-preserve]")) kept.replaceWith(kept.id);
  for (const details of copy.querySelectorAll("details")) details.open = false;
  return copy.outerHTML.replaceAll(' class=""', "");
}

// A region can itself scroll, as the counts of tasks do on a phone.
const scrollers = (region) => [region, ...region.querySelectorAll("pre, .table-wrap")];

function swap(region, fresh) {
  if (signature(region) === signature(fresh)) return;
  const pairs = (selector) => {
    const successors = fresh.querySelectorAll(selector);
    return [...region.querySelectorAll(selector)].map((old, at) => [old, old.id ? fresh.querySelector(`#${CSS.escape(old.id)}`) : successors[at]]);
  };
  for (const [old, successor] of pairs("details")) successor?.toggleAttribute("open", old.open);
  const scrolls = scrollers(region).map((box) => [box.scrollLeft, box.scrollTop]);
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const alike = (root) => [...root.querySelectorAll(focused.localName)].filter((other) => other.getAttribute("href") === focused.getAttribute("href"));
  const position = focused && alike(region).indexOf(focused);

  // Not by hx-preserve, after whose move Chromium's players have no controls.
  const kept = [...region.querySelectorAll("[data-live-keep]")];

  htmx.swap(region, fresh.outerHTML, { swapStyle: "outerHTML", settleDelay: 0 });

  const swapped = document.getElementById(region.id);
  for (const old of kept) document.getElementById(old.id)?.replaceWith(old);
  scrollers(swapped).forEach((box, at) => scrolls[at]?.some(Boolean) && box.scrollTo(...scrolls[at]));
  if (focused && !focused.id) alike(swapped)[position]?.focus({ preventScroll: true });
}

async function load(url, ids) {
  const [here, askedAt] = [location.href, cursor];
  const asked = ids.map((id) => document.getElementById(id));
  const response = await fetch(url || here, { headers: { "X-Live": ids.join(" ") }, redirect: "manual", signal: AbortSignal.timeout(30000) });
  if (response.status >= 500) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.status === 404) toast(page.getElementById("problem")?.textContent ?? "This page is gone.");
  for (const region of asked) {
    const fresh = page.getElementById(region.id);
    if (!fresh) continue;
    // An action may have replaced the region meanwhile, with something newer than this.
    if (!region.isConnected || location.href !== here || mustWait(region)) stale.add(region.id);
    else {
      if ("liveCounted" in region.dataset) shownCursor = askedAt;
      swap(region, fresh);
    }
  }
  document.dispatchEvent(new Event("live:swapped"));
}

function showWaiting() {
  const list = document.querySelector("[data-live-counted]");
  const note = document.getElementById("waiting");
  if (!list || !note) return;
  const count = stale.has(list.id) && inUse(list) ? cursor - shownCursor : 0;
  note.hidden = count <= 0;
  note.querySelector("span").textContent = `${count.toLocaleString("en")} new ${count === 1 ? "change" : "changes"}`;
}

async function refresh() {
  showWaiting();
  if (busy || document.hidden || Date.now() < restUntil || document.body.dataset.connection?.match(/lost|ended/)) return;
  const paced = (region) => region.dataset.live === "tasks";
  const ready = regions().filter((region) => stale.has(region.id) && (allowance >= 1 || !paced(region)) && !mustWait(region));
  if (!ready.length) return;
  if (ready.some(paced)) allowance -= 1;
  busy = true;
  const started = Date.now();
  const byUrl = new Map();
  for (const { id, dataset } of ready) {
    stale.delete(id);
    refreshedAt.set(id, started);
    byUrl.set(dataset.liveUrl, [...(byUrl.get(dataset.liveUrl) ?? []), id]);
  }
  try {
    await Promise.all([...byUrl].map(([url, ids]) => load(url, ids)));
    // A page that is slow to render rests for longer, so that open tabs cannot keep the server busy.
    restUntil = Date.now() + Math.min(Math.max(0, Date.now() - started - 150) * 3, 10000);
  } catch {
    for (const { id } of ready) stale.add(id);
    restUntil = Date.now() + PACE_MS;
  }
  busy = false;
  refresh();
}

const BEAT_MS = 200;
const loadedAt = Date.now();
setInterval(() => {
  allowance = Math.min(BURST, allowance + BEAT_MS / PACE_MS);
  const due = (region) => Date.now() - (refreshedAt.get(region.id) ?? loadedAt) >= region.dataset.liveEvery * 1000;
  changed(regions().filter(due));
}, BEAT_MS);

document.addEventListener("pointermove", (event) => (pointer = { over: event.target, at: Date.now() }));
document.addEventListener("pointerdown", (event) => (pressed = event.button ? null : event.target));
for (const name of ["pointerup", "pointercancel"]) document.addEventListener(name, () => setTimeout(() => (pressed = null)));
