// The box in the top bar holds one line, so several that are pasted into it are looked up at once, as they are.
import { on } from "./ui.js";

on("paste", "#search", (box, event) => {
  const text = event.clipboardData.getData("text");
  if (!/[\r\n]/.test(text.trim())) return;
  event.preventDefault();
  box.form.addEventListener("formdata", ({ formData }) => formData.set("q", text), { once: true });
  box.form.requestSubmit();
});
