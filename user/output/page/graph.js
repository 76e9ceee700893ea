
// The flame graph. In a comparison a box is as wide as both sides together, so that what is gone shows too.

const ROW_HEIGHT = 20;
const MIN_WIDTH = 1.5;
const MIN_LABEL_WIDTH = 24;
const MAX_BOXES = 10000; // past these, only those with room for a name are drawn
const MAX_TOOLTIP_LINES = 5;
const NOISE_SHADE = 0.2; // a change within sampling noise is nearly grey

const graph = byId("graph");
const flames = { root: null, zoom: null, cursor: null, hovered: null, boxes: new Map(), divs: new Map() };

// A box holds its samples, and works out its children only when they are drawn.
function makeBox(func, parent) {
  return { func, parent, depth: parent ? parent.depth + 1 : 0, before: 0, after: 0, samples: [], children: null };
}

// Where in `stacks` a sample has its frame for a row, or -1. Groups stay at the root when inverted.
function positionAt(sample, depth) {
  if (depth > sample.end - sample.start) return -1;
  return state.inverted && depth > data.groupDepth ? sample.end - depth + data.groupDepth : sample.start + depth - 1;
}

function childrenOf(box) {
  if (box.children) return box.children;
  const children = new Map();
  for (const sample of box.samples) {
    const at = positionAt(sample, box.depth + 1);
    if (at < 0) continue;
    const index = frameFunctions[stacks[at]];
    let child = children.get(index);
    if (!child) children.set(index, (child = makeBox(functions[index], box)));
    child.samples.push(sample);
    addTo(child, sample);
  }
  const byName = (a, b) => (a.func.name < b.func.name ? -1 : 1);
  box.children = [...children.values()].sort((a, b) => sizeOf(b) - sizeOf(a) || byName(a, b));
  return box.children;
}

function drawBox(out, box, left, width, extraClass = "") {
  const growth = (box.after - box.before) / Math.max(box.after, box.before);
  const colour = !isComparison ? box.func.kind : growth > 0 ? "grew" : "shrank";
  const shade = isComparison ? Math.abs(growth) * (isNoise(box) ? NOISE_SHADE : 1) : (box.func.shade ??= (hashOf(box.func.name) % 21) / 10 - 1);
  const match = shown.matches[box.func.index] ? "match" : "";
  const div = element("div", `frame ${colour} ${match} ${extraClass}`, width >= MIN_LABEL_WIDTH ? box.func.name : "");
  div.style.cssText = `left:${left}px;top:${box.depth * ROW_HEIGHT}px;width:${Math.max(width - 1, 1)}px;--shade:${shade}`;
  flames.boxes.set(div, box);
  flames.divs.set(box, div);
  out.append(div);
}

function followZoom() {
  if (flames.root?.samples !== shown.samples || flames.root.inverted !== state.inverted) {
    flames.root = { ...makeBox(makeFunction("all", "marker"), null), ...shown.total, samples: shown.samples, inverted: state.inverted };
  }
  flames.zoom = boxAt(state.zoom);
}

// As far as the path of keys leads.
function boxAt(path) {
  let found = flames.root;
  for (const key of path) {
    const child = childrenOf(found).find((box) => keyOf(box.func) === key);
    if (!child) break;
    found = child;
  }
  return found;
}

function pathOf(box) {
  const path = [];
  for (; box.parent; box = box.parent) path.push(keyOf(box.func));
  return path.reverse();
}

function drawGraph() {
  const out = document.createDocumentFragment();
  const fullWidth = graph.clientWidth;
  const scale = fullWidth / sizeOf(flames.zoom);
  let deepest = 0;
  let crowdedRow = 0;

  flames.boxes.clear();
  flames.divs.clear();
  for (let box = flames.zoom.parent; box; box = box.parent) drawBox(out, box, 0, fullWidth, "ancestor");
  const pending = sizeOf(flames.zoom) ? [[flames.zoom, 0]] : []; // grows, a row after the other
  for (let [box, left] of pending) {
    drawBox(out, box, left, sizeOf(box) * scale);
    deepest = Math.max(deepest, box.depth);
    for (const child of childrenOf(box)) {
      if (sizeOf(child) * scale < MIN_WIDTH) break;
      if (pending.length < MAX_BOXES || sizeOf(child) * scale >= MIN_LABEL_WIDTH) pending.push([child, left]);
      else crowdedRow ||= child.depth + 1;
      left += sizeOf(child) * scale;
    }
  }
  if (!sizeOf(flames.root)) {
    const reason = state.filters.size || state.range ? "none passes these filters" : "nothing of this kind happened while the target was recorded";
    out.append(element("p", "", `No samples: ${reason}.`));
  }
  byId("crowded").textContent = crowdedRow ? `From row ${crowdedRow}, narrow boxes are left out; zoom in for them` : "";
  graph.replaceChildren(out);
  graph.classList.toggle("searching", state.search.trim() !== "");
  graph.style.height = `${(deepest + 1) * ROW_HEIGHT}px`;
  flames.divs.get(flames.cursor)?.classList.add("cursor");
}

const zoomTo = (box) => change({ zoom: pathOf(box) });

// The zoomed box goes near the top, as what it calls lies below it.
function scrollToZoom() {
  const div = flames.divs.get(flames.zoom);
  if (!div || state.view !== "graph") return;
  const header = document.querySelector("header").offsetHeight;
  const { top } = div.getBoundingClientRect();
  if (top < header || top > innerHeight - 4 * ROW_HEIGHT) scrollBy(0, top - header - 3 * ROW_HEIGHT);
}

function describe(box) {
  const places = new Map();
  const self = makeAmount();
  for (const sample of box.parent ? box.samples : []) {
    const at = positionAt(sample, box.depth);
    const [file, line] = [fileOfFrame(stacks[at]), lineOfFrame(stacks[at])];
    if (file) addUnder(places, line ? `${file}:${line}` : file, sample);
    if (at === sample.end - 1) addTo(self, sample);
  }
  const share = isComparison ? "" : `, ${percent(box.after, shown.total.after)} of all`;
  const lines = [
    element("div", "name", box.func.name),
    element("div", "", `${formatAmount(box)}${share}${formatCount(box.samples)}; itself ${formatAmount(self)}`),
  ];
  const hottest = [...places].sort((a, b) => sizeOf(b[1]) - sizeOf(a[1]));
  for (const [place, amount] of hottest.slice(0, MAX_TOOLTIP_LINES)) {
    lines.push(element("div", "faint", hottest.length > 1 ? `${place} (${percent(sizeOf(amount), sizeOf(box))})` : place));
  }
  if (hottest.length > MAX_TOOLTIP_LINES) lines.push(element("div", "faint", `and ${hottest.length - MAX_TOOLTIP_LINES} more lines`));
  if (box.func.binary) lines.push(element("div", "faint", box.func.binary));
  return lines;
}

function showTooltip(box, point) {
  tooltip.hidden = !box;
  flames.hovered = box && { box, point };
  if (box) tooltip.replaceChildren(...describe(box));
  placeTooltip(point);
}

function placeCursor(box) {
  flames.divs.get(flames.cursor)?.classList.remove("cursor");
  flames.cursor = box;
  flames.divs.get(box)?.classList.add("cursor");
}

function moveCursor(box) {
  const div = flames.divs.get(box);
  if (!div) return;
  placeCursor(box);
  div.style.scrollMarginTop = `${document.querySelector("header").offsetHeight}px`;
  div.scrollIntoView({ block: "nearest" });
  const { left, bottom } = div.getBoundingClientRect();
  showTooltip(box, { clientX: left, clientY: bottom - 8 });
}

function besideInRow(box, step) {
  const leftOf = (other) => parseFloat(flames.divs.get(other).style.left);
  const row = [...flames.divs.keys()].filter((other) => other.depth === box.depth).sort((a, b) => leftOf(a) - leftOf(b));
  return row[row.indexOf(box) + step];
}

// The first key only brings the cursor in.
const atCursor = (act) => () => (flames.divs.has(flames.cursor) ? act(flames.cursor) : moveCursor(flames.zoom));

const graphKeys = {
  ArrowUp: atCursor((box) => moveCursor(box.parent)),
  ArrowDown: atCursor((box) => moveCursor(childrenOf(box).find((child) => flames.divs.has(child)))),
  ArrowLeft: atCursor((box) => moveCursor(besideInRow(box, -1))),
  ArrowRight: atCursor((box) => moveCursor(besideInRow(box, 1))),
  Enter: atCursor(zoomTo),
  c: atCursor((box) => change({ view: "table", chosen: keyOf(box.func) })),
  i: () => change({ inverted: !state.inverted, zoom: [] }),
  Escape: () => change({ zoom: [] }),
};

graph.addEventListener("click", (event) => {
  if (flames.boxes.has(event.target)) zoomTo((flames.cursor = flames.boxes.get(event.target)));
});
graph.addEventListener("mouseover", (event) => showTooltip(flames.boxes.get(event.target), event));
graph.addEventListener("mousemove", placeTooltip);
graph.addEventListener("mouseleave", () => (tooltip.hidden = true));
