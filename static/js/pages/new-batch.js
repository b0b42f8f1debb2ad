// Takes a dropped or chosen file, and asks for a new preview whenever it or a choice changes.
import { on, toast } from "../ui.js";

const form = document.getElementById("new-batch");
const picker = form?.elements.file;
const look = () => picker.files.length && !sending && htmx.trigger(form, "look");
let sending = null; // its request, which a preview must not replace
let chosen = new DataTransfer();

// The form holds a copy. A browser refuses to send a file that was saved again after it was chosen.
async function take(file) {
  const most = Number(picker.dataset.mostBytes);
  if (file?.size > most) toast(`${file.name} is over ${most / 2 ** 20} MiB. Split it.`);
  else if (file) {
    try {
      const copy = new File([await file.arrayBuffer()], file.name, { type: file.type });
      chosen = new DataTransfer();
      chosen.items.add(copy);
      form.querySelector("[data-file-name]").textContent = file.name;
    } catch {
      toast(`${file.name} could not be read. Choose a file, and not a folder.`);
    }
  }
  const held = new DataTransfer(); // the picker empties the list that it is given
  for (const kept of chosen.files) held.items.add(kept);
  picker.files = held.files;
  look();
}

if (form) {
  for (const name of ["change", "cancel"]) picker.addEventListener(name, () => take(name === "change" && picker.files[0]));
  on("change", "[data-looks]", look);

  // Only a press of a button sends, whichever had the focus last.
  form.addEventListener("htmx:configRequest", ({ detail }) => detail.triggeringEvent.submitter || detail.formData.delete("send"));
  form.addEventListener("htmx:beforeSend", ({ detail: { xhr, requestConfig } }) => {
    if (!requestConfig.triggeringEvent.submitter) return;
    sending = xhr;
    xhr.addEventListener("loadend", () => sending === xhr && (sending = null));
  });

  // Enter in a field would press the first button, which spends money.
  on("keydown", "#new-batch input:not([type=file])", (field, event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    look();
  });

  const hasFiles = (event) => event.dataTransfer?.types.includes("Files");
  document.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    form.dataset.dragging = "";
  });
  document.addEventListener("dragleave", (event) => event.relatedTarget || delete form.dataset.dragging);
  document.addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    delete form.dataset.dragging;
    if (event.dataTransfer.files.length > 1) toast("A batch is made from one file. Drop them one at a time.");
    else take(event.dataTransfer.files[0]);
  });
}
