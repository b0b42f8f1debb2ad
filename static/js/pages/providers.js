// The editor asks the server what follows from each edit, and applies the suggestions that a person picks.
import { on } from "../ui.js";

const PAUSE_MS = 250;
const editor = document.getElementById("editor");
const fieldOf = (element) => editor.elements.namedItem(element.closest("[data-notes]").dataset.notes);
let timer;

function edited() {
  const { secret, has_secret: hasSecret, auth_kind: kind, read_url: url, rest } = editor.elements;
  hasSecret.value = secret.value && "yes"; // the key itself goes only with a probe or a save
  for (const part of editor.querySelectorAll("[data-for-auth]")) part.hidden = !part.dataset.forAuth.split(" ").includes(kind.value);
  document.getElementById("workload").hidden = !/\bworkload\b/.test(`${url.value} ${rest.value}`);
  clearTimeout(timer);
  timer = setTimeout(() => htmx.trigger("#outlook", "edited"), PAUSE_MS);
}

function set(field, value) {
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
  const fetched = editor.querySelector("[data-fetched]");
  if (fetched) set(editor.elements.read_reply, fetched.dataset.fetched);
  fetched?.remove();
  fillUntouched();
  for (const notes of editor.querySelectorAll("[data-notes]")) fieldOf(notes).ariaInvalid = String(!!notes.querySelector(".errorlist"));
  if (detail.elt === editor) editor.querySelector("[aria-invalid=true]")?.focus();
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
  edited();
}

// What was shown is no longer what would be imported.
on("input", "#import", () => document.getElementById("outcome").replaceChildren());

on("change", "#key-file", async ({ files, form }) => files[0] && set(form.elements.secret, await files[0].text()));
