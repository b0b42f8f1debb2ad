// Nothing is fetched from a result's host until a person asks for it, and then only inside a sandboxed frame.
import { on } from "../ui.js";

const dialog = document.getElementById("player");
const holder = dialog.querySelector("[data-frame]");

on("click", "[data-play]", ({ href, dataset }, event) => {
  event.preventDefault();
  dialog.querySelector("h2").textContent = dataset.name;
  dialog.querySelector("[data-host]").textContent = dataset.host;
  holder.replaceChildren(Object.assign(document.createElement("iframe"), { src: href, title: dataset.name, className: dataset.play, allowFullscreen: true }));
  dialog.showModal();
});

dialog.addEventListener("close", () => holder.replaceChildren());
