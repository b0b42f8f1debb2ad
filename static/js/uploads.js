// Takes files for a JSON input by drop, paste or button, in templates/files/attach.html.
//
// The input's text is the only record of which files it has. So they come back with it, after an error or after Back.
import { atCaret, atEnd, idsIn, removal } from "./file-references.js";
import { csrfToken, problemIn } from "./ui.js";

const LARGEST_THUMBNAIL = 32 * 1024 * 1024;
const hasFiles = (event) => event.dataTransfer?.types.includes("Files");
const announce = (text) => (document.getElementById("announcer").textContent = text);
let current = null; // a page has one such input at most

// XMLHttpRequest, since fetch tells nothing of an upload's progress.
function ask(method, url, { file = null, signal, onProgress } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open(method, url);
    request.setRequestHeader("X-CSRFToken", csrfToken());
    request.setRequestHeader("HX-Request", "true"); // so that an ended session is told, and not sent to the login page
    if (file) request.setRequestHeader("Content-Type", file.type || "application/octet-stream");
    if (onProgress) request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onload = () => {
      if (request.getResponseHeader("HX-Redirect")) reject(new Error("Your session has ended. Log in again in another tab."));
      else if (request.status >= 300) reject(new Error(problemIn(request)));
      else resolve(request.response);
    };
    request.onerror = request.onabort = () => reject(new Error("The connection to Longwatch was lost."));
    signal?.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}

async function requireReadable(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
    if (!file.size) await file.arrayBuffer();
  } catch {
    throw new Error("It cannot be read. If it is a folder, add the files that are in it.");
  }
  if (!file.size) throw new Error("It is empty, or it is a folder.");
}

class Attachments {
  rows = new Set();
  queue = Promise.resolve(); // one at a time, so that they enter the input in order
  caret = null;

  constructor(area) {
    this.area = area;
    this.box = document.getElementById(area.dataset.attachTo);
    const picker = area.querySelector("[type=file]");
    area.querySelector("[data-choose]").onclick = () => picker.click();
    picker.onchange = () => {
      this.add([...picker.files]);
      picker.value = "";
    };
    this.box.addEventListener("input", () => this.followText());
    this.box.addEventListener("paste", (event) => {
      // A spreadsheet's cells come as a picture too.
      if (!event.clipboardData.files.length || event.clipboardData.types.includes("text/plain")) return;
      event.preventDefault();
      this.add([...event.clipboardData.files]);
    });
    area.closest("dialog")?.addEventListener("close", () => this.rows.forEach((row) => row.stop?.abort()));
    this.followText();
  }

  get isOffered() {
    return this.area.offsetParent !== null;
  }

  // The first file that is on its way, or that failed to go.
  get unfinished() {
    return [...this.rows].find((row) => row.file && !row.id);
  }

  newRow(name, facts) {
    const element = this.area.querySelector("template").content.firstElementChild.cloneNode(true);
    const row = { element, part: (part) => element.querySelector(`[data-${part}]`), ...facts };
    row.part("name").textContent = name;
    row.part("again").onclick = () => this.send(row);
    row.part("insert").onclick = () => this.insert(row);
    row.part("remove").onclick = () => this.remove(row);
    this.rows.add(row);
    this.area.querySelector("ul").append(element);
    return row;
  }

  // `state` is "sending", "failed", "in" the input, "out" of it, or "unknown" to the server.
  show(row, state, note) {
    row.state = state;
    row.element.className = { failed: "bad", unknown: "bad", out: "warn" }[state] ?? "";
    row.element.querySelector("progress").hidden = state !== "sending";
    row.part("note").textContent = note;
    row.part("again").hidden = state !== "failed";
    row.part("insert").hidden = state !== "out";
    row.part("remove").textContent = state === "sending" ? "Cancel" : "Remove";
    row.part("remove").ariaLabel = `${row.part("remove").textContent} ${row.part("name").textContent}`;
  }

  add(files) {
    if (!this.unfinished) this.caret = { text: this.box.value, at: this.box.selectionEnd };
    for (const file of files) this.send(this.newRow(file.name, { file }));
  }

  send(row) {
    const { file } = row;
    const { signal } = (row.stop = new AbortController());
    const url = `${this.area.dataset.url}?${new URLSearchParams({ name: file.name, size: file.size })}`;
    const onProgress = (share) => {
      row.element.querySelector("progress").value = share;
      row.part("note").textContent = share < 1 ? `${Math.floor(share * 100)}% sent` : "Storing it";
    };
    onProgress(0);
    this.show(row, "sending", "Waiting");
    this.queue = this.queue.then(async () => {
      try {
        await requireReadable(file);
        await ask("GET", url, { signal });
        this.describe(row, JSON.parse(await ask("POST", url, { file, signal, onProgress })));
        this.insert(row);
        announce(`${file.name} is in the input.`);
      } catch (error) {
        if (signal.aborted) return;
        this.show(row, "failed", `Not uploaded. ${error.message}`);
        announce(`${file.name} was not uploaded. ${error.message}`);
      }
    });
  }

  describe(row, upload) {
    Object.assign(row, { id: upload.id, upload });
    row.part("name").textContent = upload.name;
    if (!upload.type.startsWith("image/") || upload.bytes > LARGEST_THUMBNAIL) return;
    const picture = Object.assign(new Image(), { alt: "", src: upload.url });
    picture.onload = () => row.element.querySelector(".thumb").replaceChildren(picture);
  }

  edit([start, end, text]) {
    this.box.setRangeText(text, start, end, "preserve");
    this.box.dispatchEvent(new Event("input", { bubbles: true }));
  }

  // The caret counts only if nothing has been typed since the files were chosen.
  insert({ id, upload }) {
    const text = this.box.value;
    const edit = this.caret?.text === text && atCaret(text, this.caret.at, id);
    this.edit(edit || atEnd(text, id, upload.type));
    this.caret = edit ? { text: this.box.value, at: edit[0] + edit[2].length } : null;
  }

  remove(row) {
    row.stop?.abort();
    for (let edit; (edit = removal(this.box.value, row.id)); ) this.edit(edit);
    this.forget(row);
    this.followText();
    this.area.querySelector("[data-choose]").focus();
  }

  forget(row) {
    this.rows.delete(row);
    row.element.remove();
  }

  followText() {
    const ids = new Set(idsIn(this.box.value));
    const listed = new Set([...this.rows].map(({ id }) => id));
    for (const id of [...ids].slice(0, 100)) if (!listed.has(id)) this.lookUp(this.newRow(id, { id }));
    for (const row of this.rows) {
      if (row.upload) this.show(row, ...(ids.has(row.id) ? ["in", `${row.upload.size} · ${row.id.slice(0, 12)}…`] : ["out", "It is no longer in the input, so it will not be sent."]));
      else if (row.id && !ids.has(row.id)) this.forget(row);
    }
    this.area.querySelector("[data-naming]").hidden = !ids.size;
    if (!this.unfinished) this.area.querySelector("[data-unfinished]").hidden = true;
  }

  async lookUp(row) {
    this.show(row, "in", "");
    try {
      this.describe(row, JSON.parse(await ask("GET", `${this.area.dataset.url}${row.id}/about/`)));
      this.followText();
    } catch (error) {
      this.show(row, "unknown", error.message);
    }
  }

  // The provider would bill for a task that lacks one of its files.
  holdBack(event) {
    const row = this.unfinished;
    if (!row || !this.isOffered || event.target !== this.box.form) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    const fault = row.state === "failed" ? "was not uploaded. Try it again, or remove it" : "is still on its way. Wait for it, or cancel it";
    const warning = this.area.querySelector("[data-unfinished]");
    Object.assign(warning, { textContent: `Nothing was sent, since ${row.file.name} ${fault}.`, hidden: false });
    warning.scrollIntoView({ block: "nearest" });
  }
}

function start() {
  const area = document.querySelector("[data-attach-to]");
  if (area !== (current?.area ?? null)) current = area && new Attachments(area);
}
start();
document.addEventListener("htmx:afterSettle", start);

// The whole window takes the drop, since a near miss would make the browser leave the form for the file.
document.addEventListener("dragover", (event) => {
  if (!current?.isOffered || !hasFiles(event)) return;
  event.preventDefault();
  current.area.dataset.dragging = "";
});
document.addEventListener("dragleave", ({ relatedTarget }) => relatedTarget || delete current?.area.dataset.dragging);
document.addEventListener("drop", (event) => {
  if (!current?.isOffered || !hasFiles(event)) return;
  event.preventDefault();
  delete current.area.dataset.dragging;
  current.add([...event.dataTransfer.files]);
});

addEventListener("submit", (event) => current?.holdBack(event), true);
addEventListener("beforeunload", (event) => current?.isOffered && [...current.rows].some(({ state }) => state === "sending") && event.preventDefault());
