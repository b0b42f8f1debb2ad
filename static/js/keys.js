// Keyboard shortcuts. The dialog in templates/ui/shortcuts.html lists them.
const CHORD_MS = 1500;
let chordUntil = 0;

function step(by) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const at = rows.indexOf(document.activeElement.closest("[data-row]"));
  rows[at < 0 ? 0 : at + by]?.querySelector("a[href]")?.focus();
}

const KEYS = {
  "/": () => document.getElementById("search").select(),
  "?": () => document.getElementById("shortcuts").showModal(),
  j: () => step(1),
  k: () => step(-1),
  x: () => document.activeElement.closest("[data-row]")?.querySelector("[type=checkbox]")?.click(),
  g: () => (chordUntil = Date.now() + CHORD_MS),
};

function press(key) {
  const element = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  return element && (() => (element.matches("input") ? element.select() : (element.focus(), element.click())));
}

document.addEventListener("keydown", (event) => {
  const modified = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (modified || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input:not([type=checkbox], [type=radio]), textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const inChord = Date.now() < chordUntil;
  chordUntil = 0;
  const act = inChord ? press(`g ${event.key}`) : (KEYS[event.key] ?? press(event.key));
  if (!act) return;
  event.preventDefault();
  act();
});
