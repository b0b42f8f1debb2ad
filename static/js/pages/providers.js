// The editor asks the server what follows from each edit, and applies the suggestions that a person picks.
import { on } from "../ui.js";

const PAUSE_MS = 250;
const editor = document.getElementById("editor");
const fieldOf = (element) => editor.elements.namedItem(element.closest("[data-notes]").dataset.notes);
let timer;

function edited() {
  const { secret, has_secret: hasSecret, auth_kind: kind, auth_header: header, read_url: url, rest } = editor.elements;
  hasSecret.value = secret.value && "yes"; // the key itself goes only with a probe or a save
  // A key pasted into the wrong field must not be kept in the tab's history either.
  rest.toggleAttribute("data-secret", /\bsecret\s*=/.test(rest.value));
  header.toggleAttribute("data-secret", !header.value.includes("<key>"));
  for (const part of editor.querySelectorAll("[data-for-auth]")) part.hidden = !part.dataset.forAuth.split(" ").includes(kind.value);
  document.getElementById("workload").hidden = !/\bworkload\b/.test(`${url.value} ${rest.value}`);
  clearTimeout(timer);
  timer = setTimeout(() => htmx.trigger("#outlook", "edited"), PAUSE_MS);
}

function set(field, value) {
  // Someone else may have chosen a profile that was made after this page.
  if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value, value));
  field.value = value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

// A guess fills only an empty field. A sure suggestion also replaces an earlier one. Neither replaces what was typed.
function fillUntouched() {
  for (const button of editor.querySelectorAll("[data-fill]")) {
    const field = fieldOf(button);
    const wanted = !field.dataset.touched && (!field.value || button.dataset.fill === "sure");
    delete button.dataset.fill;
    if (wanted) set(field, button.dataset.suggest);
  }
}

function updated({ detail }) {
  for (const given of editor.querySelectorAll("[data-set]")) {
    set(editor.elements.namedItem(given.dataset.set), given.dataset.value);
    given.remove();
  }
  fillUntouched();
  for (const notes of editor.querySelectorAll("[data-notes]")) fieldOf(notes).ariaInvalid = String(!!notes.querySelector(".errorlist"));
  if (detail.elt !== editor) return;
  document.getElementById("saving").scrollIntoView({ block: "nearest" });
  editor.querySelector("[aria-invalid=true]")?.focus();
}

if (editor) {
  editor.addEventListener("input", (event) => {
    if (event.isTrusted || event.detail === "restored") event.target.dataset.touched = "yes";
    document.getElementById("refusal").replaceChildren();
    if (event.target.type !== "checkbox") edited();
  });
  document.addEventListener("htmx:afterOnLoad", updated);
  on("click", "[data-suggest]", (button) => {
    fieldOf(button).dataset.touched = "yes";
    set(fieldOf(button), button.dataset.suggest);
  });
  on("click", "[data-add-to]", ({ dataset }) => {
    const field = editor.elements.namedItem(dataset.addTo);
    set(field, [field.value.trim(), dataset.word].filter(Boolean).join(", "));
  });
  on("keydown", "#editor [name=provider_task_id]", (field, event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    document.getElementById("fetch-reply").click();
  });
  const column = editor.querySelector(".outlook");
  new ResizeObserver(() => column.style.setProperty("--height", `${column.offsetHeight}px`)).observe(column);
  edited();
}

// A key stays on the page no longer than it is needed: not once it is stored, and not for Back to bring up again.
const importForm = document.getElementById("import");
const importHoldsKey = () => /\bsecret\b/.test(importForm?.elements.text.value ?? "");
importForm?.addEventListener("htmx:afterSwap", () => {
  const outcome = importForm.querySelector("[data-outcome]")?.dataset.outcome;
  if (outcome === "imported" || (outcome === "unchanged" && importHoldsKey())) importForm.reset();
});
addEventListener("pagehide", () => {
  for (const field of document.querySelectorAll("[type=password]")) field.value = "";
  if (!importHoldsKey()) return;
  importForm.reset();
  document.getElementById("outcome").replaceChildren();
});

// What was shown is no longer what would be imported.
on("input", "#import", () => document.getElementById("outcome").replaceChildren());

on("change", "#key-file", async ({ files, form }) => files[0] && set(form.elements.secret, await files[0].text()));
