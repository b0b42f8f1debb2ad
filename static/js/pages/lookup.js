// Enter looks up, as in the top bar's box. Shift and Enter starts another line.
import { on } from "../ui.js";

on("keydown", "#id_q", (box, event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  box.form.requestSubmit();
});
