// Keeps relative times current, and puts the exact local time in their tooltip.
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
const exact = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });
const FORMATS = {
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" }),
  clock: new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" }),
  minute: new Intl.DateTimeFormat(undefined, { timeStyle: "short", hourCycle: "h23" }),
  day: new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" }),
};
// Times are the server's, so a browser whose clock is wrong must not shift them.
const arrivedAt = performance.timeOrigin + performance.getEntriesByType("navigation")[0].responseStart;
const skew = Date.parse(document.body.dataset.now) - arrivedAt || 0;

function relative(moment) {
  const seconds = (Date.now() + skew - moment) / 1000;
  const unit = UNITS.find(([size]) => Math.abs(seconds) >= size);
  if (!unit) return "now";
  const amount = `${Math.floor(Math.abs(seconds) / unit[0])} ${unit[1]}`;
  return seconds > 0 ? `${amount} ago` : `in ${amount}`;
}

function show() {
  if (document.hidden) return;
  for (const element of document.querySelectorAll("[data-time]")) {
    const moment = new Date(element.getAttribute("datetime") ?? element.dataset.at);
    const text = FORMATS[element.dataset.time]?.format(moment) ?? relative(moment);
    if (element.textContent !== text) element.textContent = text;
    if (element.localName === "time" && !element.dataset.local) element.title = element.dataset.local = exact.format(moment);
  }
}

show();
setInterval(show, 1000);
for (const name of ["htmx:afterSwap", "live:swapped", "visibilitychange"]) document.addEventListener(name, show);
