// Keeps the address that the form #filters leads to short, and the same in every time zone.
const filters = document.getElementById("filters");

// The pickers show local time, and the address holds an instant, so that a shared link means the same everywhere.
const pickers = [...filters.querySelectorAll("[data-moment]")];
for (const picker of pickers.filter(({ dataset }) => dataset.moment)) {
  const moment = new Date(picker.dataset.moment);
  picker.defaultValue = new Date(moment - moment.getTimezoneOffset() * 60000).toISOString().slice(0, 19);
}

filters.addEventListener("formdata", ({ formData }) => {
  for (const { name, value } of pickers) if (value) formData.set(name, new Date(value).toISOString());
  for (const [name, value] of [...formData]) if (!value.trim()) formData.delete(name);
});
