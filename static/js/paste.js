// The box in the top bar holds one line and is sent in the address, so a column or a long text is posted instead.
import { on } from "./ui.js";

const LONGEST_IN_AN_ADDRESS = 1000;

on("paste", "#search", (box, event) => {
  const text = event.clipboardData.getData("text");
  if (!/[\r\n]/.test(text.trim()) && text.length <= LONGEST_IN_AN_ADDRESS) return;
  event.preventDefault();
  const form = Object.assign(document.createElement("form"), { method: "post", action: box.form.action, hidden: true });
  const csrfmiddlewaretoken = ""; // ui.js fills it in as the form is submitted
  for (const [name, value] of Object.entries({ q: text, csrfmiddlewaretoken })) {
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  }
  document.body.append(form);
  form.requestSubmit();
});
