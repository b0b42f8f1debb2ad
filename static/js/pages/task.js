// After an action, brings the page up to date without waiting for the socket, and shows what was said of it.
import { changed, regions } from "../live.js";
import { on } from "../ui.js";

document.addEventListener("task:acted", () => setTimeout(() => changed(regions())));

document.addEventListener("htmx:oobAfterSwap", () => {
  const messages = document.getElementById("messages");
  if (!messages.hidden) messages.scrollIntoView({ block: "nearest" });
});

// A desk mostly answers in one language, so the last choice is kept.
on("click", "#languages [role=tab]", (tab) => (localStorage.replyLanguage = tab.lang));
[...document.querySelectorAll("#languages [role=tab]")].find((tab) => tab.lang === localStorage.replyLanguage)?.click();
