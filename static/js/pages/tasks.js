// The list's filters and its selection.
import "../filters.js";
import { on } from "../ui.js";

const filters = document.getElementById("filters");
const boxes = () => [...document.querySelectorAll("[name=task]")];

on("click", "[aria-controls=more-filters]", (button) => {
  const more = document.getElementById("more-filters");
  more.hidden = !more.hidden;
  button.setAttribute("aria-expanded", !more.hidden);
});

function holdWhileTyping() {
  const typing = filters.contains(document.activeElement) && document.activeElement.matches("input");
  document.getElementById("rows").toggleAttribute("data-live-hold", typing);
}
for (const name of ["focusin", "focusout"]) filters.addEventListener(name, holdWhileTyping);

function showSelection() {
  const all = boxes();
  const count = all.filter((box) => box.checked).length;
  const page = document.getElementById("pick-page");
  if (page) Object.assign(page, { checked: count > 0 && count === all.length, indeterminate: count > 0 && count < all.length });
  const form = document.getElementById("bulk");
  if (!form) return;
  form.elements.scope.value = count ? "selected" : "matching";
  document.getElementById("bulk-scope").textContent = count ? `Act on ${count} selected` : "Act on all that match";
  document.getElementById("pick-none").hidden = !count;
}

function pick(chosen, checked) {
  for (const box of chosen) box.checked = checked;
  showSelection();
}

let lastPicked = null;
on("click", "[name=task]", (box, event) => {
  const all = boxes();
  const ends = [all.indexOf(lastPicked), all.indexOf(box)];
  pick(event.shiftKey && ends[0] >= 0 ? all.slice(Math.min(...ends), Math.max(...ends) + 1) : [], box.checked);
  lastPicked = box;
});
on("change", "#pick-page", (page) => pick(boxes(), page.checked));
on("click", "#pick-none", () => pick(boxes(), false));
addEventListener("pageshow", showSelection); // drafts.js may have restored ticks
