// An image's page: the steps to its neighbors, the layers over the photograph, and the keys.
"use strict";

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];

function linkNeighbors() {
  const here = document.body.dataset.case;
  const filter = readFilter();
  const holds = (list) => Object.hasOwn(CASES, list) && CASES[list].flat().some(({ id }) => id === here);
  const list = holds(filter.get("list")) ? filter.get("list") : document.body.dataset.list;
  const idsOf = (visits) => visits.flat().map(({ id }) => id);
  let ids = idsOf(matchingVisits(list, filter));
  if (!ids.includes(here)) ids = idsOf(CASES[list]);

  const place = ids.indexOf(here);
  filter.set("list", list);
  if (ids[place - 1]) one("#previous").href = `${ids[place - 1]}.html#${filter}`;
  if (ids[place + 1]) one("#next").href = `${ids[place + 1]}.html#${filter}`;
  for (const fellow of all(".fellows a")) fellow.hash = filter;
  for (const tab of all(".top [data-list]")) tab.ariaCurrent = tab.dataset.list === list ? "page" : null;
  filter.set("at", here);
  one("#back").href = `../${list}.html#${filter}`;
  one("#back").textContent = `${place + 1} of ${ids.length}`;
}

function wireLayers(view) {
  const heats = all("[name=heat]");
  const isPressed = (button) => button?.ariaPressed === "true";

  function draw() {
    const heat = heats.find((box) => box.checked);
    for (const box of all("[name=outline]")) {
      one(`g[data-class=${box.value}]`).classList.toggle("hidden", !box.checked);
    }
    for (const map of all(".heat")) map.classList.toggle("hidden", map.dataset.class !== heat?.value);
    one("#outlines").classList.toggle("hidden", Boolean(heat) || !isPressed(one("#show-outlines")));
    one("#heat-scale")?.classList.toggle("hidden", !heat);
    one("#caption").textContent = heat?.ariaLabel ?? "";
    view.classList.toggle("heated", Boolean(heat));
    view.classList.toggle("red-free", isPressed(one("#filter-red")));
  }

  function showHeat(chosen) {
    for (const box of heats) box.checked = box === chosen;
    draw();
  }

  for (const box of heats) box.addEventListener("change", () => showHeat(box.checked && box));
  for (const box of all("[name=outline]")) box.addEventListener("change", draw);
  for (const button of all("[aria-pressed]")) {
    button.addEventListener("click", () => {
      button.ariaPressed = String(!isPressed(button));
      draw();
    });
  }
  one("#next-heat")?.addEventListener("click", () =>
    showHeat(heats[heats.findIndex((box) => box.checked) + 1]),
  );
}

function wireZoom(view) {
  const zoom = new Zoom(view);
  one("#zoom-in").addEventListener("click", () => zoom.by(1.5));
  one("#zoom-out").addEventListener("click", () => zoom.by(1 / 1.5));
  one("#fit").addEventListener("click", () => zoom.fit());

  // Tours the lesions of the classes that are on, the surest first.
  one("#next-lesion")?.addEventListener("click", () => {
    const lesions = all("g[data-class]:not(.hidden) .lesion");
    lesions.sort((a, b) => b.dataset.score - a.dataset.score);
    const place = lesions.indexOf(one(".lesion.current")) + 1;
    one(".lesion.current")?.classList.remove("current");
    one("#caption").textContent = "";
    const lesion = lesions[place];
    if (!lesion) return zoom.fit();
    lesion.classList.add("current");
    one("#caption").textContent = `${lesion.textContent} (${place + 1} of ${lesions.length})`;
    const { x, y, width, height } = lesion.getBBox();
    const roomy = Math.min(zoom.whole.width / width, zoom.whole.height / height) / 2;
    zoom.show({ x: x + width / 2, y: y + height / 2 }, Math.max(1, Math.min(5, roomy)));
  });
}

linkNeighbors();
if (one("#view")) {
  wireLayers(one("#view"));
  wireZoom(one("#view"));
}
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const control = all("[data-keys]").find((each) => each.dataset.keys.split(" ").includes(key));
  if (!control) return;
  event.preventDefault();
  control.click();
});
