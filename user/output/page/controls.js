
// The header, the keys, and the address, which holds the whole view so that it can be shared.

const MAX_FILTER_CHOICES = 500;
const FILTER_PREFIX = "label.";
const ALL = "*"; // a menu's other values are "=" and the label's

const menus = new Map();
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

// Back undoes a step, such as a zoom.
function writeAddress(isStep) {
  const fields = [
    ["view", state.view === "table" && "table"],
    ["type", state.type !== data.defaultType && types[state.type].name],
    ["frames", state.frames === "script" && "script"],
    ["time", state.range?.map((ns) => ns / 1e9).join("-")],
    ["search", state.search],
    ["in", state.scope !== "names" && state.scope],
    ["inverted", state.inverted && "1"],
    ["zoom", state.zoom.join(".")],
    ["sort", state.sort],
    ["ascending", state.ascending && "1"],
    ["function", state.chosen],
  ].filter(([, value]) => value);
  for (const [key, value] of state.filters) fields.push([FILTER_PREFIX + key, value]);
  const address = `#${new URLSearchParams(fields)}`;
  history[isStep && address !== (location.hash || "#") ? "pushState" : "replaceState"](null, "", address);
}

function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const type = types.findIndex(({ name }) => name === fields.get("type"));
  const filtered = [...labelKeys].filter((key) => fields.has(FILTER_PREFIX + key));
  const range = (fields.get("time") ?? "").split("-").map((seconds) => seconds * 1e9);
  show({
    view: fields.get("view") === "table" ? "table" : "graph",
    type: type < 0 ? data.defaultType : type,
    filters: new Map(filtered.map((key) => [key, fields.get(FILTER_PREFIX + key)])),
    frames: fields.get("frames") === "script" && isMixed ? "script" : "mixed",
    range: moments.length && range[0] < range[1] ? range.slice(0, 2) : null,
    search: fields.get("search") ?? "",
    scope: Object.hasOwn(searchedTexts, fields.get("in")) ? fields.get("in") : "names",
    inverted: fields.has("inverted"),
    zoom: fields.get("zoom")?.split(".") ?? [],
    sort: fields.get("sort") ?? "",
    ascending: fields.has("ascending"),
    chosen: fields.get("function") ?? "",
  });
  scrollToZoom();
}

// Each menu offers the values that the other filters leave, the largest first.
// One that is open would close if it changed.
function fillMenus() {
  for (const set of labelSets) set.size = 0;
  for (const sample of samples) sample.set.size += sample.values[state.type];
  for (const [key, menu] of menus) {
    if (CSS.supports("selector(:open)") && menu.matches(":open")) continue;
    const sizes = new Map();
    const remarks = new Map();
    let total = 0;
    for (const set of labelSets) {
      if (!set.size || !passesFilters(set, key)) continue;
      const value = set.labels.get(key) ?? "";
      sizes.set(value, (sizes.get(value) ?? 0) + set.size);
      if (key === "tid" && set.labels.has("thread")) remarks.set(value, ` ${set.labels.get("thread")}`);
      total += set.size;
    }
    const offered = new Map([...sizes].sort((a, b) => b[1] - a[1]).slice(0, MAX_FILTER_CHOICES));
    const chosen = state.filters.get(key);
    if (chosen !== undefined) offered.set(chosen, sizes.get(chosen) ?? 0);
    menu.replaceChildren(new Option(`all (${wholeNumbers.format(sizes.size)})`, ALL));
    for (const [value, size] of offered) {
      menu.add(new Option(`${value || "(none)"}${remarks.get(value) ?? ""}: ${percent(size, total)}`, `=${value}`));
    }
    if (sizes.size > offered.size) {
      menu.add(Object.assign(new Option(`and ${wholeNumbers.format(sizes.size - offered.size)} smaller`), { disabled: true }));
    }
    menu.value = chosen === undefined ? ALL : `=${chosen}`;
    menu.classList.toggle("active", chosen !== undefined);
  }
}

function showFacts() {
  const { name, unit } = types[state.type];
  const durationNs = state.range ? state.range[1] - state.range[0] : data.durationNs;
  byId("facts").textContent = `${name}: ${formatAmount(shown.total)}` +
    (durationNs && !isComparison ? ` in ${formatValue(durationNs, "nanoseconds")}` : "") +
    (unit === "count" || unit === "millionths" ? "" : formatCount(shown.samples)) +
    (data.startMs ? `, ${new Date(data.startMs).toLocaleString()}` : "");
}

function showMatches() {
  const { amount: matched, scope } = applySearch();
  const share = isComparison ? formatAmount(matched) : `${percent(matched.after, shown.total.after)} (${formatAmount(matched)})`;
  byId("matches").textContent = state.search.trim() && `Matches ${share} in ${scope}`;
}

function show(changes) {
  Object.assign(state, changes);
  const hasOtherSamples = ["type", "filters", "frames", "range"].some((key) => key in changes);
  if (hasOtherSamples) {
    applyFilters();
    fillMenus();
    showFacts();
    drawStrip();
  }
  if (hasOtherSamples || "search" in changes || "scope" in changes) showMatches();
  if (byId("search").value !== state.search) byId("search").value = state.search;
  for (const id of ["type", "frames", "scope"]) if (byId(id).value !== String(state[id])) byId(id).value = state[id];
  byId("invert").checked = state.inverted;
  for (const view of ["graph", "table"]) {
    byId(`show-${view}`).ariaPressed = view === state.view;
    byId(view).hidden = view !== state.view;
  }
  byId("graph-controls").hidden = state.view !== "graph";
  byId("link").textContent = "Copy link";
  tooltip.hidden = true;
  followZoom();
  byId("reset").disabled = flames.zoom === flames.root;
  byId("zoomed").textContent = state.view === "table" && flames.zoom.parent ? `Within ${flames.zoom.func.name}` : "";
  document.body.classList.toggle("tabular", state.view === "table");
  if (state.view === "graph") drawGraph();
  else drawTable();
}

function change(changes) {
  show(changes);
  writeAddress("zoom" in changes || "range" in changes);
}

function addMenu(key) {
  if (menus.has(key)) return;
  const menu = element("select", "", "");
  const label = element("label", "", `${key} `);
  menu.dataset.label = key;
  menu.addEventListener("change", () => {
    const filters = new Map(state.filters);
    if (menu.value === ALL) filters.delete(key);
    else filters.set(key, menu.value.slice(1));
    change({ filters });
  });
  label.append(menu);
  byId("filters").append(label);
  menus.set(key, menu);
}

function fillHeader() {
  const title = data.strings[data.title];
  const colours = isComparison ? new Set(["grew", "shrank"]) : new Set(functions.slice(0, -1).map((func) => func.kind));
  document.title = `${title} - tracer`;
  byId("title").textContent = title;
  for (const item of byId("legend").children) item.hidden = !colours.has(item.firstChild.className);
  byId("frames").hidden = !isMixed;
  byId("notes").replaceChildren(...data.comments.map((comment) => element("li", "", data.strings[comment])));
  labelKeys.forEach(addMenu);
}

async function copyLink() {
  try {
    await navigator.clipboard.writeText(location.href);
    byId("link").textContent = "Copied";
  } catch {
    byId("link").textContent = "Copy it from the address bar";
  }
}

const followSystemTheme = () => document.documentElement.classList.toggle("dark", prefersDark.matches);
const toggleTheme = () => document.documentElement.classList.toggle("dark");
const toggleHelp = () => (byId("keys").hidden = !byId("keys").hidden);

const pageKeys = {
  "/": () => byId("search").focus(),
  f: () => byId("filters").querySelector("select")?.focus(),
  g: () => change({ view: "graph" }),
  t: () => change({ view: "table" }),
  d: toggleTheme,
  l: copyLink,
  "?": toggleHelp,
};

function onKey(event) {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input[type=search], select")) {
    if (key === "Escape" && target === byId("search")) change({ search: "" });
    if (key === "Escape" || (key === "Enter" && target === byId("search"))) target.blur();
    return;
  }
  if (key === "Enter" && target.matches("button, a")) return;
  const act = pageKeys[key] ?? (state.view === "graph" ? graphKeys : tableKeys)[key];
  if (!act) return;
  event.preventDefault();
  if (key.startsWith("Arrow")) target.blur(); // or Enter would press the button that was last used
  act();
}

byId("show-graph").addEventListener("click", pageKeys.g);
byId("show-table").addEventListener("click", pageKeys.t);
byId("reset").addEventListener("click", graphKeys.Escape);
byId("invert").addEventListener("change", graphKeys.i);
byId("search").addEventListener("input", (event) => change({ search: event.target.value }));
byId("type").addEventListener("change", (event) => change({ type: Number(event.target.value) }));
byId("scope").addEventListener("change", (event) => change({ scope: event.target.value }));
byId("frames").addEventListener("change", (event) => change({ frames: event.target.value, zoom: [] }));
byId("link").addEventListener("click", copyLink);
byId("theme").addEventListener("click", toggleTheme);
byId("help").addEventListener("click", toggleHelp);
prefersDark.addEventListener("change", followSystemTheme);
addEventListener("keydown", onKey);
addEventListener("hashchange", readAddress);
addEventListener("resize", () => {
  drawStrip();
  if (state.view === "graph") drawGraph();
});

history.scrollRestoration = "manual";
types.forEach((type, index) => byId("type").add(new Option(type.name, index)));
followSystemTheme();
fillHeader();
readAddress();
