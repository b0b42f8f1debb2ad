// Behaviour that any page gets from data attributes: copying, dialogs, confirmation, tabs, menus and the theme.
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

export function toast(text) {
  const notice = document.getElementById("toast").content.firstElementChild.cloneNode(true);
  notice.querySelector("div").textContent = text;
  document.querySelector(".toasts").replaceChildren(notice);
  setTimeout(() => notice.remove(), 8000);
}

async function copy(text, button) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Browsers offer the clipboard only on https and loopback.
  const field = Object.assign(document.createElement("textarea"), { value: text, className: "sr-only" });
  button.after(field);
  field.select();
  document.execCommand("copy");
  field.remove();
  button.focus();
}

on("click", "[data-copy], [data-copy-from]", async (button) => {
  const { copyFrom } = button.dataset;
  const source = copyFrom ? document.getElementById(copyFrom) : button.parentElement.querySelector("pre");
  try {
    await copy(button.dataset.copy || (source.value ?? source.textContent), button);
  } catch {
    return toast("The browser did not allow copying. Select the text instead.");
  }
  const status = document.getElementById("announcer");
  status.textContent = button.dataset.copied = "Copied";
  setTimeout(() => {
    delete button.dataset.copied;
    status.textContent = "";
  }, 1500);
});

on("click", "[data-open]", (button) => document.getElementById(button.dataset.open).showModal());
on("click", "[data-close]", (button) => button.closest("dialog").close());
on("click", "[data-dismiss]", (button) => button.closest(".notice").remove());

function openDialogs() {
  for (const dialog of document.querySelectorAll("dialog[data-show]")) {
    delete dialog.dataset.show;
    dialog.showModal();
  }
}
openDialogs();
document.addEventListener("htmx:afterSettle", openDialogs);

function confirmed(question, button) {
  const dialog = document.getElementById("confirm");
  const label = button?.textContent.trim() || "Continue";
  dialog.querySelector("h2").textContent = `${label}?`;
  dialog.querySelector("p").textContent = question;
  dialog.querySelector("[value=yes]").textContent = label;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

// Logging in again changes the token, so it is taken from the cookie at the moment of sending.
export const csrfToken = () => document.cookie.match(/(?:^|; )longwatch_csrf=(\w+)/)?.[1] ?? "";
document.addEventListener("htmx:configRequest", ({ detail }) => (detail.headers["X-CSRFToken"] = csrfToken()));
document.addEventListener("submit", (event) => {
  const token = event.target.elements.csrfmiddlewaretoken;
  if (!token) return;
  token.value = csrfToken() || token.value;
  if (document.body.dataset.connection !== "ended") return;
  event.preventDefault();
  event.stopImmediatePropagation();
  toast("Your session has ended. Log in again in another tab, then send this again.");
}, true);

// On the way down, so that htmx sees a submit only once it is confirmed.
let approved = null;
document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  const question = submitter?.dataset.confirm ?? form.dataset.confirm;
  if (!question || approved === form) return;
  event.preventDefault();
  event.stopPropagation();
  form.dataset.confirming = ""; // or a live region might replace the form, which could then not be sent
  const isConfirmed = await confirmed(question, submitter);
  delete form.dataset.confirming;
  if (!isConfirmed) return;
  approved = form;
  form.requestSubmit(submitter);
  approved = null;
}, true);

// A second click while the first is on its way does nothing. A download never leaves the page, hence the timer.
on("submit", "form[method=post]", (form, event) => {
  if (event.defaultPrevented) return;
  if ("sending" in form.dataset) return event.preventDefault();
  form.dataset.sending = "";
  setTimeout(() => delete form.dataset.sending, 3000);
});

// Such a button acts at once, and may have moved under the pointer between the halves of a double click.
document.addEventListener("click", (event) => event.detail > 1 && event.target.closest("[data-one-click]") && event.stopPropagation(), true);

on("change", "[data-autosubmit]", (element, event) => event.target.form.requestSubmit());

function selectTab(chosen) {
  for (const tab of chosen.parentElement.querySelectorAll("[role=tab]")) {
    tab.setAttribute("aria-selected", tab === chosen);
    document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
}
on("click", "[role=tab]", selectTab);
on("keydown", "[role=tab]", (tab, event) => {
  const next = { ArrowLeft: tab.previousElementSibling, ArrowRight: tab.nextElementSibling }[event.key];
  next?.focus();
  next?.click();
});

function closeMenus(except) {
  for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = menu === except;
}
document.addEventListener("click", (event) => closeMenus(event.target.closest("summary")?.parentElement));
document.addEventListener("keydown", (event) => event.key === "Escape" && closeMenus());

on("click", "[data-theme-toggle]", () => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  if (next === system) {
    delete root.dataset.theme;
    delete localStorage.theme;
  } else {
    root.dataset.theme = localStorage.theme = next;
  }
});

document.addEventListener("htmx:sendError", () => toast("Longwatch did not answer. Check whether that went through before you repeat it."));
document.addEventListener("htmx:responseError", ({ detail: { xhr } }) => toast(problemIn(xhr)));

export function problemIn(xhr) {
  const page = new DOMParser().parseFromString(xhr.responseText, "text/html");
  return page.getElementById("problem")?.textContent ?? `That did not work (HTTP ${xhr.status}).`;
}
