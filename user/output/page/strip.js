
// The strip of time: a lane for each thread. A column is as high as the thread was busy, and is coloured by what it did.

const MAX_LANES = 8;
const LANE_HEIGHT = 24;
const COLUMN_WIDTH = 3;
const SHORTEST_DRAG = 3;
const PLAIN_ACTIVITY = "running";
const OTHER_PHASE_COLOURS = ["#8e6bd1", "#c2699f", "#4aa7a7", "#a8873a"];
const ACTIVITY_COLOURS = {
  running: "#3f9d63", optimized: "#3f9d63", baseline: "#d9b13b", interpreted: "#e07b39", runtime: "#7f8ea3",
  gc: "#d64545", runnable: "#d9b13b", gil: "#8e6bd1", blocked: "#9aa3ae55",
};

const lanes = byId("lanes");
const stripLength = () => Math.max(data.durationNs, moments.at(-1).start + 1);
const colourOfActivity = (name) =>
  (Object.hasOwn(ACTIVITY_COLOURS, name) ? ACTIVITY_COLOURS[name] : OTHER_PHASE_COLOURS[hashOf(name) % OTHER_PHASE_COLOURS.length]);

function activityOf({ labels }) {
  const waiting = labels.get("state") ?? PLAIN_ACTIVITY;
  return waiting !== PLAIN_ACTIVITY ? waiting : labels.get("phase") ?? labels.get("tier") ?? PLAIN_ACTIVITY;
}

// The busiest come first, and the rest share the last lane.
function sortIntoLanes() {
  const threads = new Map();
  for (const moment of moments) {
    const { set } = stackings.mixed.samples[moment.sample];
    if (!set.passes) continue;
    const tid = set.labels.get("tid");
    if (!threads.has(tid)) threads.set(tid, { name: `${set.labels.get("thread") ?? ""} ${tid}`, busy: 0, moments: [] });
    threads.get(tid).moments.push(moment);
    threads.get(tid).busy += activityOf(set) === "blocked" ? 0 : moment.ns;
  }
  const all = [...threads.values()].sort((a, b) => b.busy - a.busy);
  if (all.length <= MAX_LANES) return all;
  const rest = all.splice(MAX_LANES - 1);
  return [...all, { name: `${rest.length} more threads`, moments: rest.flatMap((thread) => thread.moments) }];
}

// For each activity, the part of each column's time that it has.
function fillColumns(lane, count) {
  const step = stripLength() / count;
  const activities = new Map();
  for (const { start, ns, sample } of lane.moments) {
    const name = activityOf(stackings.mixed.samples[sample].set);
    if (!activities.has(name)) activities.set(name, new Float32Array(count));
    for (let column = Math.floor(start / step); column < count && column * step < start + ns; column++) {
      activities.get(name)[column] += (Math.min(start + ns, (column + 1) * step) - Math.max(start, column * step)) / step;
    }
  }
  return [...activities].sort(([a], [b]) => (a === "blocked") - (b === "blocked"));
}

// A lane of several threads can have more than the whole time, and is then scaled to its fullest column.
function drawLane(lane, width, seen) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height: LANE_HEIGHT });
  const pen = canvas.getContext("2d");
  const count = Math.max(1, Math.floor(width / COLUMN_WIDTH));
  const activities = fillColumns(lane, count);
  const filled = new Float32Array(count);
  const sums = filled.map((_, column) => activities.reduce((sum, [, parts]) => sum + parts[column], 0));
  const scale = LANE_HEIGHT / ("busy" in lane ? 1 : Math.max(1, ...sums));
  for (const [name, parts] of activities) {
    seen.add(name);
    pen.fillStyle = colourOfActivity(name);
    parts.forEach((part, column) => {
      const [left, right] = [column, column + 1].map((edge) => Math.round((edge * width) / count));
      filled[column] += part * scale;
      pen.fillRect(left, LANE_HEIGHT - filled[column], right - left, part * scale);
    });
  }
  return canvas;
}

function markRange(range) {
  byId("range").hidden = byId("whole-time").hidden = !range;
  byId("range-text").textContent = range ? range.map((ns) => `${(ns / 1e9).toFixed(3)} s`).join(" to ") : "Drag over it to choose a time";
  if (!range) return;
  byId("range").style.left = `${(100 * range[0]) / stripLength()}%`;
  byId("range").style.width = `${(100 * (range[1] - range[0])) / stripLength()}%`;
}

function drawStrip() {
  byId("strip").hidden = !moments.length;
  if (!moments.length) return;
  const all = sortIntoLanes();
  const seen = new Set();
  byId("lane-names").replaceChildren(...all.map((lane) => element("div", "", lane.name)));
  lanes.replaceChildren(...all.map((lane) => drawLane(lane, lanes.clientWidth, seen)), byId("range"));
  byId("activities").replaceChildren(...[...seen].map((name) => {
    const item = element("span", "", name);
    item.prepend(element("i", "", ""));
    item.firstChild.style.background = colourOfActivity(name);
    return item;
  }));
  byId("strip-end").textContent = formatValue(stripLength(), "nanoseconds");
  markRange(state.range);
}

function timeAt({ clientX }) {
  const { left, width } = lanes.getBoundingClientRect();
  return Math.round((stripLength() * Math.max(0, Math.min(1, (clientX - left) / width))) / 1000) * 1000;
}

let dragStart = null;

function draggedRange(event) {
  return Math.abs(event.clientX - dragStart.clientX) < SHORTEST_DRAG ? null : [timeAt(dragStart), timeAt(event)].sort((a, b) => a - b);
}

lanes.addEventListener("pointerdown", (event) => {
  dragStart = event;
  lanes.setPointerCapture(event.pointerId);
});
lanes.addEventListener("pointermove", (event) => {
  if (dragStart) markRange(draggedRange(event));
  const clock = data.startMs ? `, ${new Date(data.startMs + timeAt(event) / 1e6).toLocaleTimeString()}` : "";
  tooltip.hidden = false;
  tooltip.replaceChildren(`${(timeAt(event) / 1e9).toFixed(3)} s${clock}`);
  placeTooltip(event);
});
lanes.addEventListener("pointerup", (event) => {
  if (dragStart) change({ range: draggedRange(event) });
  dragStart = null;
});
lanes.addEventListener("pointerleave", () => (tooltip.hidden = true));
byId("whole-time").addEventListener("click", () => change({ range: null }));
