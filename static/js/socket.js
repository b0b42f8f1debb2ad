// The websocket: subscribes to what the page shows, says when it is lost, and catches up when it is back.
import { changed, regions, subscription, updateRows } from "./live.js";

const LOGIN_ENDED = 4401;
const SILENCE_MS = 16000;
const RECONNECT_MS = [250, 1000, 2000, 3000];
let socket, subscribed, watchdog, reconnection;
let failures = 0;

function show(state) {
  document.body.dataset.connection = state;
  document.querySelector(".connection span").textContent = state === "live" ? "Live" : "Offline";
  document.getElementById("lost-banner").hidden = state !== "lost";
  document.getElementById("ended-banner").hidden = state !== "ended";
}

function subscribe() {
  const wanted = JSON.stringify(subscription());
  if (socket?.readyState === WebSocket.OPEN && wanted !== subscribed) socket.send((subscribed = wanted));
}

function expectFrames() {
  clearTimeout(watchdog);
  watchdog = setTimeout(lose, SILENCE_MS);
}

function connect() {
  let first = true;
  subscribed = null;
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/live/`);
  socket.onopen = subscribe;
  socket.onclose = lose;
  socket.onmessage = ({ data }) => {
    const frame = JSON.parse(data);
    expectFrames();
    document.getElementById("poller-banner").hidden = frame.poller;
    updateRows(frame.rows);
    // Anything may have happened before this socket opened.
    const affected = (region) => frame.topics.includes(region.dataset.live) || (first && (failures || region.dataset.live));
    changed(regions().filter(affected), frame.cursor);
    if (first) show("live");
    first = false;
    failures = 0;
  };
  expectFrames();
}

function hangUp() {
  clearTimeout(watchdog);
  clearTimeout(reconnection);
  if (!socket) return;
  socket.onclose = socket.onmessage = null;
  socket.close();
  socket = null;
}

function lose(event) {
  hangUp();
  show(event?.code === LOGIN_ENDED ? "ended" : "lost");
  reconnection = setTimeout(reconnect, RECONNECT_MS[Math.min(failures++, RECONNECT_MS.length - 1)]);
}

// Goes on after a login has ended too: the person may log in again in another tab, and keep what they typed here.
async function reconnect() {
  const response = await fetch("/live/session/", { redirect: "manual", signal: AbortSignal.timeout(5000) }).catch(() => null);
  if (!response?.ok) return lose(response?.type === "opaqueredirect" ? { code: LOGIN_ENDED } : null);
  hangUp();
  connect();
}

connect();
for (const name of ["live:swapped", "htmx:afterSettle"]) document.addEventListener(name, subscribe);
addEventListener("pagehide", hangUp);
addEventListener("pageshow", (event) => event.persisted && connect());
