"use strict";

// The data is flat, to stay small. Names, files and units are indexes into `strings`.
//   types      name, unit
//   functions  name, kind, binary
//   nodes      parent + 1, function, file, line     (stacks share their prefixes)
//   samples    leaf node + 1, label set, one value for each type
// Text from the target reaches the page through textContent only.
const data = JSON.parse(document.getElementById("profile").textContent);
const KINDS = ["native", "script", "kernel", "marker"];
const ROW_HEIGHT = 20;
const MIN_WIDTH = 1.5;
const MIN_LABEL_WIDTH = 24;
const MAX_TOOLTIP_LINES = 5;

const byId = (id) => document.getElementById(id);
const graph = byId("graph");
const tooltip = byId("tooltip");
const view = { root: null, zoom: null, drawn: new WeakMap() };

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function rows(flat, width) {
  return Array.from({ length: flat.length / width }, (_, i) => flat.slice(i * width, (i + 1) * width));
}

// The model

function makeFunction(name, kind, binary = "") {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (hash * 31 + name.charCodeAt(i)) % 65521;
  return { name, kind, binary, shade: (hash % 21) / 10 - 1, files: new Set(), matches: false };
}

const types = rows(data.types, 2).map(([name, unit]) => ({ name: data.strings[name], unit: data.strings[unit] }));
let shownType = data.defaultType;
const functions = rows(data.functions, 3).map(([name, kind, binary]) =>
  makeFunction(data.strings[name], KINDS[kind], data.strings[binary]));

const nodes = [null];
for (const [parent, index, file, line] of rows(data.nodes, 4)) {
  const path = data.strings[file];
  functions[index].files.add(path);
  nodes.push({ parent: nodes[parent], func: functions[index], place: line ? `${path}:${line}` : path });
}

const groups = new Map();
const labelSets = data.labelSets.map((set) => {
  const labels = new Map(set.labels.map(([key, text, number]) => [data.strings[key], text ? data.strings[text] : number]));
  for (const name of set.groups) if (!groups.has(name)) groups.set(name, makeFunction(name, "marker"));
  return { labels, groups: set.groups.map((name) => ({ func: groups.get(name), place: "" })) };
});

const samples = rows(data.samples, 2 + types.length).map(([leaf, set, ...values]) =>
  ({ leaf: nodes[leaf], set: labelSets[set], values }));

const threadOf = (sample) => String(sample.set.labels.get("tid") ?? "");

function shownSamples() {
  const thread = byId("thread").value;
  return thread ? samples.filter((sample) => threadOf(sample) === thread) : samples;
}

// A box holds its samples, and works out its children only when they are drawn.
function makeBox(func, parent) {
  return { func, parent, depth: parent ? parent.depth + 1 : 0, value: 0, count: 0, entries: [], children: null };
}

function addEntry(box, entry) {
  box.entries.push(entry);
  box.value += entry.sample.value;
  box.count += entry.sample.count;
}

function childrenOf(box) {
  if (box.children) return box.children;
  const children = new Map();
  for (const entry of box.entries) {
    const func = entry.path[box.depth]?.func;
    if (!func) continue;
    if (!children.has(func)) children.set(func, makeBox(func, box));
    addEntry(children.get(func), entry);
  }
  const byName = (a, b) => (a.func.name < b.func.name ? -1 : 1);
  box.children = [...children.values()].sort((a, b) => b.value - a.value || byName(a, b));
  return box.children;
}

function buildRoot() {
  const root = makeBox(makeFunction("all", "marker"), null);
  const inverted = byId("invert").checked;
  for (const sample of shownSamples()) {
    if (!sample.value) continue;
    const stack = [];
    for (let node = sample.leaf; node; node = node.parent) stack.push(node);
    addEntry(root, { sample, path: sample.set.groups.concat(inverted ? stack : stack.reverse()) });
  }
  return root;
}

// Text

function formatValue(value, unit = types[shownType].unit) {
  if (unit === "bytes") {
    const power = Math.min(4, Math.floor(Math.log2(value || 1) / 10));
    return `${(value / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
  }
  if (unit !== "nanoseconds") return value.toLocaleString("en");
  return value >= 1e9 ? `${(value / 1e9).toFixed(2)} s` : `${(value / 1e6).toFixed(1)} ms`;
}

const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;

// The count that goes with the type shown is the last one up to it, such as "samples". There may be none.
const countType = () => types.findLastIndex((type, index) => index <= shownType && type.unit === "count");

function formatCount(count) {
  const type = types[countType()];
  return type ? `, ${count.toLocaleString("en")} ${type.name.slice(0, count === 1 ? -1 : undefined)}` : "";
}

// Drawing

function drawBox(out, box, left, width, extraClass = "") {
  const match = box.func.matches ? "match" : "";
  const div = element("div", `frame ${box.func.kind} ${match} ${extraClass}`, width >= MIN_LABEL_WIDTH ? box.func.name : "");
  div.style.cssText = `left:${left}px;top:${box.depth * ROW_HEIGHT}px;width:${Math.max(width - 1, 1)}px;--shade:${box.func.shade}`;
  view.drawn.set(div, box);
  out.append(div);
}

function draw() {
  const out = document.createDocumentFragment();
  const fullWidth = graph.clientWidth;
  const scale = fullWidth / view.zoom.value;
  let deepest = 0;

  for (let box = view.zoom.parent; box; box = box.parent) drawBox(out, box, 0, fullWidth, "ancestor");
  for (const pending = view.zoom.value ? [[view.zoom, 0]] : []; pending.length; ) {
    let [box, left] = pending.pop();
    drawBox(out, box, left, box.value * scale);
    deepest = Math.max(deepest, box.depth);
    for (const child of childrenOf(box)) {
      if (child.value * scale < MIN_WIDTH) break;
      pending.push([child, left]);
      left += child.value * scale;
    }
  }
  if (!view.root.value) out.append(element("p", "", "No samples: nothing of this kind happened while the target was recorded."));
  graph.replaceChildren(out);
  graph.style.height = `${(deepest + 1) * ROW_HEIGHT}px`;
  byId("reset").disabled = view.zoom === view.root;
  tooltip.hidden = true;
}

function zoomTo(box) {
  view.zoom = box;
  draw();
}

function search() {
  const query = byId("search").value.toLowerCase();
  const has = (text) => text.toLowerCase().includes(query);
  for (const func of [...functions, ...groups.values()]) {
    func.matches = query !== "" && (has(func.name) || [...func.files].some(has));
  }
  let matched = 0;
  for (const { path, sample } of view.root.entries) {
    if (path.some((node) => node.func.matches)) matched += sample.value;
  }
  graph.classList.toggle("searching", query !== "");
  byId("matches").textContent = query ? `Matches ${percent(matched, view.root.value)} (${formatValue(matched)})` : "";
  draw();
}

function rebuild() {
  view.root = view.zoom = buildRoot();
  search();
}

function describe(box) {
  const places = new Map();
  let self = 0;
  for (const { path, sample } of box.entries) {
    const node = path[box.depth - 1];
    if (node?.place) places.set(node.place, (places.get(node.place) ?? 0) + sample.value);
    if (node && node === sample.leaf) self += sample.value;
  }
  const lines = [
    element("div", "name", box.func.name),
    element("div", "", `${formatValue(box.value)}, ${percent(box.value, view.root.value)} of all` +
      `${formatCount(box.count)}; itself ${formatValue(self)}`),
  ];
  const hottest = [...places].sort((a, b) => b[1] - a[1]);
  for (const [place, value] of hottest.slice(0, MAX_TOOLTIP_LINES)) {
    lines.push(element("div", "faint", hottest.length > 1 ? `${place} (${percent(value, box.value)})` : place));
  }
  if (hottest.length > MAX_TOOLTIP_LINES) lines.push(element("div", "faint", `and ${hottest.length - MAX_TOOLTIP_LINES} more lines`));
  if (box.func.binary) lines.push(element("div", "faint", box.func.binary));
  return lines;
}

function placeTooltip(event) {
  const margin = 14;
  const below = event.clientY + margin + tooltip.offsetHeight < innerHeight;
  const room = document.documentElement.clientWidth - tooltip.offsetWidth - 4;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + margin, room))}px`;
  tooltip.style.top = `${below ? event.clientY + margin : event.clientY - margin - tooltip.offsetHeight}px`;
}

// Start

function fillThreads() {
  const threads = new Map();
  const total = samples.reduce((sum, sample) => sum + sample.value, 0);
  for (const sample of samples) {
    const tid = threadOf(sample);
    if (!tid) continue;
    if (!threads.has(tid)) threads.set(tid, { tid, value: 0 });
    threads.get(tid).name = sample.set.labels.get("thread") ?? "thread";
    threads.get(tid).value += sample.value;
  }
  const chosen = byId("thread").value;
  byId("thread").replaceChildren(new Option(`All threads (${threads.size})`, ""));
  for (const { tid, name, value } of [...threads.values()].sort((a, b) => b.value - a.value)) {
    byId("thread").add(new Option(`${name} (tid ${tid}): ${percent(value, total)}`, tid));
  }
  byId("thread").value = chosen;
}

function showType() {
  shownType = Number(byId("type").value);
  const counted = countType();
  for (const sample of samples) [sample.value, sample.count] = [sample.values[shownType], sample.values[counted]];
  const sum = (index) => samples.reduce((total, sample) => total + sample.values[index], 0);
  byId("facts").textContent = `${types[shownType].name}: ${formatValue(sum(shownType))} in ` +
    `${formatValue(data.durationNs, "nanoseconds")}${formatCount(sum(countType()))}, ` +
    new Date(data.startMs).toLocaleString();
  fillThreads();
  rebuild();
}

function fillHeader() {
  const title = data.strings[data.title];
  document.title = `${title} - tracer`;
  byId("title").textContent = title;
  types.forEach((type, index) => byId("type").add(new Option(type.name, index, false, index === shownType)));
  for (const comment of data.comments) byId("notes").append(element("li", "", data.strings[comment]));
}

graph.addEventListener("click", (event) => view.drawn.has(event.target) && zoomTo(view.drawn.get(event.target)));
graph.addEventListener("mouseover", (event) => {
  const box = view.drawn.get(event.target);
  tooltip.hidden = !box;
  if (box) tooltip.replaceChildren(...describe(box));
  placeTooltip(event);
});
graph.addEventListener("mousemove", placeTooltip);
graph.addEventListener("mouseleave", () => (tooltip.hidden = true));
byId("reset").addEventListener("click", () => zoomTo(view.root));
byId("search").addEventListener("input", search);
byId("invert").addEventListener("change", rebuild);
byId("type").addEventListener("change", showType);
byId("thread").addEventListener("change", rebuild);
addEventListener("resize", draw);
addEventListener("keydown", (event) => {
  if (event.target === byId("search")) return;
  if (event.key === "Escape") zoomTo(view.root);
  if (event.key === "/") {
    event.preventDefault();
    byId("search").focus();
  }
});

fillHeader();
showType();
