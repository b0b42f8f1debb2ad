// Going back restores what was typed, and an expiry must not apply unseen.
addEventListener("pageshow", () => {
  const queueing = document.querySelector(".queueing");
  if (queueing && [...queueing.querySelectorAll("input")].some((field) => field.value)) queueing.open = true;
});
