// After an action, brings the page up to date without waiting for the socket, and shows what was said of it.
import { changed, regions } from "../live.js";

document.addEventListener("task:acted", () => setTimeout(() => changed(regions())));

document.addEventListener("htmx:oobAfterSwap", () => {
  const messages = document.getElementById("messages");
  if (!messages.hidden) messages.scrollIntoView({ block: "nearest" });
});
