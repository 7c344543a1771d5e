// A list's filter and keys.
"use strict";

const list = document.body.dataset.list;
const form = document.getElementById("filter");
const cards = [...document.querySelectorAll(".card")];

function applyFilter() {
  const filter = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", `#${filter}`);
  const images = matchingVisits(list, filter).flat();
  const shown = new Set(images.map((image) => image.id));
  filter.set("list", list);
  for (const card of cards) {
    card.hash = filter;
    card.closest(".visit").hidden = !shown.has(card.id);
  }
  const undated = (filter.has("from") || filter.has("to")) && images.some((image) => !image.day);
  document.getElementById("matches").textContent =
    `${shown.size} of ${cards.length} images${undated ? ", with the undated ones" : ""}`;
}

const opened = readFilter();
for (const [name, value] of opened) {
  if (form.elements.namedItem(name)) form.elements.namedItem(name).value = value;
}
applyFilter();
document.getElementById(opened.get("at"))?.focus();

for (const edit of ["input", "change"]) form.addEventListener(edit, applyFilter);
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("keydown", (event) => {
  if (form.contains(event.target) || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { j: 1, ArrowRight: 1, k: -1, ArrowLeft: -1 }[event.key];
  const visible = cards.filter((card) => !card.closest(".visit").hidden);
  if (step) visible[visible.indexOf(document.activeElement) + step]?.focus();
  else if (event.key === "/") form.elements.search.focus();
  else return;
  event.preventDefault();
});
