// After Back or Forward, puts what was typed or ticked into the form that it came from, with that form's old stamps.
//
// The browser would fetch the page anew and restore values by position: into other rows, and beside stamps under
// which nobody typed them. With its old stamps the form is like a tab left open, which the server knows how to refuse.
// A hidden field marked data-stamp is a stamp. Any other tells the form from its neighbours, unless the form has an id.
// Drafts are kept in the tab's history, so passwords are left out, as is any field or form marked data-secret.
const SAVE_AFTER_MS = 250;
const TICKS = "[type=checkbox], [type=radio]";
const NOT_KEPT = "[type=hidden], [type=password], [type=file], [data-secret], [data-autosubmit]";

const sent = new WeakSet();
let timer;

const postingForms = () => [...document.querySelectorAll("form:is([method=post], [hx-post])")];
const keepsDraft = (form) => !form.matches("[data-secret], dialog:not([open]) *");
const controls = (form, selector) => [...form.elements].filter((control) => control.name && control.matches(selector));
const fields = (form) => controls(form, `:is(input, select, textarea):not(${NOT_KEPT})`);
const stamps = (form) => controls(form, "[data-stamp]");
const keyOf = (field) => (field.matches(TICKS) ? `${field.name}=${field.value}` : field.name);

function identity(form) {
  const address = form.getAttribute("action") ?? form.getAttribute("hx-post");
  const subject = controls(form, "button, [type=hidden]:not([data-stamp], [name=csrfmiddlewaretoken])");
  const marks = form.getAttribute("id") ?? [subject.map(({ name, value }) => [name, value]), fields(form).map(({ name }) => name)[0]];
  return JSON.stringify([address, marks]);
}

// A text, whether a box is ticked, or the options chosen.
function stateOf(field) {
  if (field.options) return [...field.selectedOptions].map(({ value }) => value);
  return field.matches(TICKS) ? field.checked : field.value;
}

function setState(field, state) {
  if (field.options) for (const option of field.options) option.selected = state.includes(option.value);
  else field[field.matches(TICKS) ? "checked" : "value"] = state;
}

function isEdited(field) {
  if (!field.options) return field.matches(TICKS) ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;
  const options = [...field.options];
  const implied = field.multiple || options.some((option) => option.defaultSelected) ? null : options[0];
  return options.some((option) => option.selected !== (option.defaultSelected || option === implied));
}

function draftOf(form) {
  return {
    identity: identity(form),
    typed: fields(form).filter(isEdited).map((field) => [keyOf(field), stateOf(field)]),
    stamps: stamps(form).map(({ name, value }) => [name, value]),
    sent: sent.has(form),
  };
}

function save() {
  clearTimeout(timer);
  const drafts = postingForms().filter(keepsDraft).map(draftOf).filter(({ typed }) => typed.length);
  if (JSON.stringify(drafts) !== JSON.stringify(history.state?.drafts ?? [])) history.replaceState({ ...history.state, drafts }, "");
}

// Returns the states that have no field any more.
function restore(draft) {
  const [form, ...alike] = postingForms().filter((other) => identity(other) === draft.identity);
  const places = new Map(form && !alike.length ? fields(form).map((field) => [keyOf(field), field]) : []);
  const offers = (field, state) => !field.options || state.every((chosen) => [...field.options].some(({ value }) => value === chosen));
  const fits = ([key, state]) => places.has(key) && offers(places.get(key), state);
  // A form that already holds all of it, as after a save, stays fresh.
  const differing = draft.typed.filter(fits).filter(([key, state]) => String(stateOf(places.get(key))) !== String(state));
  if (differing.length) {
    const old = new Map(draft.stamps);
    for (const stamp of stamps(form)) stamp.value = old.get(stamp.name) ?? "";
    if (draft.sent) sent.add(form);
  }
  for (const [key, state] of differing) {
    const field = places.get(key);
    setState(field, state);
    field.closest("details:not(.menu)")?.toggleAttribute("open", true); // nothing may apply unseen
    field.dispatchEvent(new CustomEvent("input", { bubbles: true, detail: "restored" }));
  }
  return draft.sent ? [] : draft.typed.filter((entry) => !fits(entry)).map(([, state]) => state);
}

function showLeftOver(states) {
  if (!states.some(Boolean)) return;
  const notice = document.getElementById("left-over").content.firstElementChild.cloneNode(true);
  const text = states.filter((state) => typeof state === "string").join("\n\n");
  notice.querySelector("pre").textContent = text;
  notice.querySelector(".code").hidden = !text;
  document.getElementById("messages").append(notice);
  document.getElementById("messages").hidden = false;
}

function stopBrowserRestoring() {
  for (const form of postingForms()) form.setAttribute("autocomplete", "off");
}
stopBrowserRestoring();
document.addEventListener("htmx:afterSettle", stopBrowserRestoring);

// By then each page's own script is listening.
document.addEventListener("DOMContentLoaded", () => {
  const cameBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  if (cameBack) showLeftOver((history.state?.drafts ?? []).flatMap(restore));
  save();
});

document.addEventListener("submit", ({ target }) => sent.add(target));
document.addEventListener("input", ({ target, isTrusted }) => isTrusted && sent.delete(target.form));
addEventListener("beforeunload", save);
// Safari on a phone has no beforeunload.
addEventListener("submit", save);
for (const name of ["input", "click", "htmx:afterSettle"]) {
  addEventListener(name, () => {
    clearTimeout(timer);
    timer = setTimeout(save, SAVE_AFTER_MS);
  });
}
