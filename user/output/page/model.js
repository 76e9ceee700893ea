"use strict";

// The data is flat, to stay small. Names, files, keys and units are indexes into `strings`.
//   types      name, unit
//   functions  name, kind, binary, file, first line. Those of `groups` follow them
//   frames     function, file, line
//   labelSets  a list each, of [key, text, number]
//   samples    label set, an earlier sample, how many frames from the root they share, how many
//              this one adds, a value for each type, and the added frames
//   moments    microseconds since the one before began, nanoseconds that it stands for, its sample
// Text from the target reaches the page through textContent only.
const KINDS = ["native", "script", "kernel", "marker", "plain"];

// Two runs share no value of these, so in a comparison each would choose one side.
const LABELS_OF_ONE_RUN = ["pid", "tid", "boot", "instance", "counted_since"];

// load() sets all these, and a live page calls it again.
let data, types, functions, frameFunctions, labelKeys, labelSets, moments, stackings, isMixed;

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

const fileOfFrame = (frame) => data.strings[data.frames[3 * frame + 1]];
const lineOfFrame = (frame) => data.frames[3 * frame + 2];

// A set maps each key to its value as text. `labelKeys` has every key, in order of appearance.
function readLabelSet(list) {
  const labels = new Map(list.map(([key, text, number]) => [data.strings[key], text ? data.strings[text] : number]));
  const isBase = labels.delete(data.baseLabel);
  for (const key of labels.keys()) if (data.baseLabel === null || !LABELS_OF_ONE_RUN.includes(key)) labelKeys.add(key);
  return { labels, isBase };
}

// There can be millions of frames, so they lie in one typed array: a sample's from `start` to `end`.
function readSamples() {
  const flat = data.samples;
  const head = 4 + types.length;
  const all = [];
  let size = 0;
  for (let at = 0; at < flat.length; at += head + flat[at + 3]) size += flat[at + 2] + flat[at + 3];
  const frames = new Int32Array(size);
  for (let at = 0, end = 0; at < flat.length; ) {
    const sample = { set: labelSets[flat[at]], start: end, end: 0, values: flat.slice(at + 4, at + head) };
    const shared = flat[at + 2];
    const from = shared ? all[flat[at + 1]].start : 0;
    const stop = at + head + flat[at + 3];
    frames.copyWithin(end, from, from + shared);
    for (end += shared, at += head; at < stop; ) frames[end++] = flat[at++];
    sample.end = end;
    all.push(sample);
  }
  return { samples: all, stacks: frames };
}

// The last frame of all is [no script], for a stack that has nothing else left.
function withoutNativeFrames(mixed) {
  const frames = new Int32Array(mixed.stacks.length + mixed.samples.length);
  let end = 0;
  const all = mixed.samples.map((sample) => {
    const start = end;
    for (let at = sample.start; at < sample.end; at++) {
      const { kind, name } = functions[frameFunctions[mixed.stacks[at]]];
      if (kind === "script" || (kind === "marker" && name !== "[anonymous code]")) frames[end++] = mixed.stacks[at];
    }
    if (end === start + data.groupDepth) frames[end++] = frameFunctions.length - 1;
    return { ...sample, start, end };
  });
  return { samples: all, stacks: frames };
}

function load(page) {
  data = JSON.parse(page.getElementById("profile").textContent);
  types = rows(data.types, 2).map(([name, unit]) => ({ name: data.strings[name], unit: data.strings[unit] }));
  functions = rows(data.functions, 5)
    .map(([name, kind, binary, file, line]) => makeFunction(data.strings[name], KINDS[kind], data.strings[binary], data.strings[file], line))
    .concat([...data.groups, "[no script]"].map((name) => makeFunction(name, "marker")));
  functions.forEach((func, index) => (func.index = index));
  isMixed = ["script", "native"].every((kind) => functions.some((func) => func.kind === kind));
  data.frames.push(functions.length - 1, 0, 0);
  frameFunctions = Int32Array.from({ length: data.frames.length / 3 }, (_, frame) => data.frames[3 * frame]);
  labelKeys = new Set();
  labelSets = data.labelSets.map(readLabelSet);
  stackings = { mixed: readSamples() };
  let start = 0;
  moments = rows(data.moments, 3).map(([later, ns, sample]) => ({ start: (start += later * 1000), ns, sample }));
}

load(document);

const isComparison = data.baseLabel !== null;
