// Loads each preview once it is on screen, and a few at a time. A browser's own lazy loading reaches several screens
// ahead, and fifty large pictures would take every connection that it has to the server.
const AT_ONCE = 3;
const LONGEST_TURN_MS = 15000;
const TEXT_BYTES = 32 * 1024;
const TEXT_LINES = 10;
const LINE_CHARACTERS = 2000;

const inView = new Set();
let loading = 0;

async function loadText(box, url) {
  const response = await fetch(url, { headers: { Range: `bytes=0-${TEXT_BYTES - 1}` }, redirect: "error" });
  if (!response.ok) throw new Error(response.statusText);
  const bytes = new Uint8Array(await response.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2)] ?? "utf-8";
  // As a stream, so that a character which the range cuts in two is left out.
  const text = new TextDecoder(encoding).decode(bytes, { stream: true }).trimEnd();
  if (text.includes("\0")) throw new Error("not text");
  const lines = text.split(/\r\n|\r|\n/);
  const shown = lines.slice(0, TEXT_LINES).map((line) => (line.length > LINE_CHARACTERS ? `${line.slice(0, LINE_CHARACTERS)}…` : line));
  box.textContent = shown.join("\n");
  const isWhole = box.dataset.size <= bytes.length && box.textContent === lines.join("\n");
  box.parentElement.querySelector("[data-cut]")?.toggleAttribute("hidden", isWhole);
}

function loadMedia(element, url) {
  return new Promise((resolve, reject) => {
    element.onload = element.onloadedmetadata = resolve;
    element.onerror = reject;
    // Safari draws a video's first frame only when it is given a time.
    element.src = element.matches("video") ? `${url}#t=0.001` : url;
  });
}

function showFailure(element) {
  for (const part of element.closest(".preview").children) part.hidden = !part.matches("[data-unshown]");
}

async function loadNext() {
  const [element] = inView;
  if (!element || loading >= AT_ONCE) return;
  const url = element.dataset.src;
  inView.delete(element);
  watcher.unobserve(element);
  delete element.dataset.src;
  loading += 1;
  const loaded = (element.matches("pre") ? loadText : loadMedia)(element, url).catch(() => showFailure(element));
  loadNext();
  await Promise.race([loaded, new Promise((resolve) => setTimeout(resolve, LONGEST_TURN_MS))]);
  loading -= 1;
  loadNext();
}

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting && target.dataset.src) inView.add(target);
      else inView.delete(target);
      if (!target.isConnected) watcher.unobserve(target);
    }
    loadNext();
  },
  { rootMargin: "150px" },
);

function watch() {
  for (const element of document.querySelectorAll(".preview [data-src]")) watcher.observe(element);
}
watch();
document.addEventListener("live:swapped", watch);
