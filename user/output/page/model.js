"use strict";

// The data is flat, to stay small. Names, files, keys and units are indexes into `strings`.
//   types      name, unit
//   functions  name, kind, binary, file, first line. Those of `groups` follow them
//   frames     function, file, line
//   labelSets  a list each, of [key, text, number]
//   samples    label set, an earlier sample, how many frames from the root they share, how many
//              this one adds, a value for each type, and the added frames
// Text from the target reaches the page through textContent only.
const data = JSON.parse(document.getElementById("profile").textContent);
const KINDS = ["native", "script", "kernel", "marker", "plain"];
const isComparison = data.baseLabel !== null;

function rows(flat, width) {
  return Array.from({ length: flat.length / width }, (_, i) => flat.slice(i * width, (i + 1) * width));
}

function hashOf(text) {
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hash >>> 0;
}

function makeFunction(name, kind, binary = "", file = "", firstLine = 0) {
  return { name: name || "[no name]", kind, binary, file, firstLine };
}

// Names a function in a link. Unlike its index, this holds in another profile of the same program.
const keyOf = (func) => (func.key ??= hashOf([func.name, func.kind, func.binary, func.file, func.firstLine].join()).toString(36));

const types = rows(data.types, 2).map(([name, unit]) => ({ name: data.strings[name], unit: data.strings[unit] }));
const functions = rows(data.functions, 5)
  .map(([name, kind, binary, file, line]) => makeFunction(data.strings[name], KINDS[kind], data.strings[binary], data.strings[file], line))
  .concat(data.groups.map((name) => makeFunction(name, "marker")));
functions.forEach((func, index) => (func.index = index));

const frameFunctions = Int32Array.from({ length: data.frames.length / 3 }, (_, frame) => data.frames[3 * frame]);
const fileOfFrame = (frame) => data.strings[data.frames[3 * frame + 1]];
const lineOfFrame = (frame) => data.frames[3 * frame + 2];

// A set maps each key to its value as text. `labelKeys` has every key, in order of appearance.
const labelKeys = new Set();
const labelSets = data.labelSets.map((list) => {
  const labels = new Map(list.map(([key, text, number]) => [data.strings[key], text ? data.strings[text] : number]));
  const isBase = labels.delete(data.baseLabel);
  for (const key of labels.keys()) labelKeys.add(key);
  return { labels, isBase };
});

// There can be millions of frames, so they lie in one typed array: a sample's from `start` to `end`.
const samples = [];
const stacks = (() => {
  const flat = data.samples;
  const head = 4 + types.length;
  let size = 0;
  for (let at = 0; at < flat.length; at += head + flat[at + 3]) size += flat[at + 2] + flat[at + 3];
  const all = new Int32Array(size);
  for (let at = 0, end = 0; at < flat.length; ) {
    const sample = { set: labelSets[flat[at]], start: end, end: 0, values: flat.slice(at + 4, at + head) };
    const shared = flat[at + 2];
    const from = shared ? samples[flat[at + 1]].start : 0;
    const stop = at + head + flat[at + 3];
    all.copyWithin(end, from, from + shared);
    for (end += shared, at += head; at < stop; ) all[end++] = flat[at++];
    sample.end = end;
    samples.push(sample);
  }
  return all;
})();

// What the page shows. controls.js keeps it in the address.
const state = {
  view: "graph",
  type: data.defaultType,
  filters: new Map(), // a label's key to its value, which is empty for samples without that label
  search: "",
  inverted: false,
  zoom: [], // keys of functions, from the root
  sort: "",
  ascending: false,
  chosen: "", // the key of the function whose callers and callees show
};

function passesFilters(set, ignoredKey) {
  for (const [key, value] of state.filters) if (key !== ignoredKey && (set.labels.get(key) ?? "") !== value) return false;
  return true;
}

// An amount has the base's part in `before`, which is 0 outside a comparison.
const makeAmount = () => ({ before: 0, after: 0 });
const sizeOf = (amount) => amount.before + amount.after;

function addTo(amount, sample, type = state.type) {
  if (sample.set.isBase) amount.before += sample.values[type];
  else amount.after += sample.values[type];
}

function sumOf(list, type = state.type) {
  const amount = makeAmount();
  for (const sample of list) addTo(amount, sample, type);
  return amount;
}

function addUnder(amounts, key, sample) {
  if (!amounts.has(key)) amounts.set(key, makeAmount());
  addTo(amounts.get(key), sample);
}

// The samples that pass the filters, and the functions that the search finds.
const shown = { samples: [], total: makeAmount(), matches: new Uint8Array(functions.length) };

function applyFilters() {
  for (const set of labelSets) set.passes = passesFilters(set);
  shown.samples = samples.filter((sample) => sample.set.passes && sample.values[state.type]);
  shown.total = sumOf(shown.samples);
}

// Returns the amount of the stacks with a match.
function applySearch() {
  const query = state.search.toLowerCase();
  const has = (text) => text.toLowerCase().includes(query);
  shown.matches.fill(0);
  if (!query) return makeAmount();
  frameFunctions.forEach((index, frame) => (shown.matches[index] ||= has(functions[index].name) || has(fileOfFrame(frame))));
  return sumOf(shown.samples.filter((sample) => {
    for (let at = sample.start; at < sample.end; at++) if (shown.matches[frameFunctions[stacks[at]]]) return true;
    return false;
  }));
}
