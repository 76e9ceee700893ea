
// What the page shows, and which samples that leaves. controls.js keeps `state` in the address.

const state = {
  view: "graph",
  type: data.defaultType,
  frames: "mixed",
  filters: new Map(), // a label's key to its value, which is empty for samples without that label
  range: null, // of time, as [from, to] in ns
  search: "",
  scope: "names", // of the search
  inverted: false,
  zoom: [], // keys of functions, from the root
  sort: "",
  ascending: false,
  chosen: "", // the key of the function whose callers and callees show
};

// Of the chosen frames and range.
let samples, stacks;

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
const shown = { samples: [], total: makeAmount(), matches: new Uint8Array(0) };

// As noise_covers() in profile/noise.c.
function isNoise({ before, after }) {
  const variance = (value, total) => data.noiseUnits[state.type] * value * (1 - (0.75 * value) / (total || 1));
  return before !== after &&
    (after - before) ** 2 <= data.noiseDeviations ** 2 * (variance(before, shown.total.before) + variance(after, shown.total.after));
}

function samplesInRange(all, [from, to]) {
  const times = new Map();
  for (const { start, ns, sample } of moments) {
    const inside = Math.min(start + ns, to) - Math.max(start, from);
    if (inside > 0) times.set(sample, (times.get(sample) ?? 0) + inside);
  }
  return [...times].map(([sample, ns]) => ({ ...all[sample], values: types.map(({ unit }) => (unit === "count" ? ns / data.period : ns)) }));
}

function applyFilters() {
  if (state.frames === "script") stackings.script ??= withoutNativeFrames(stackings.mixed);
  ({ samples, stacks } = stackings[state.frames]);
  if (state.range) samples = samplesInRange(samples, state.range);
  for (const set of labelSets) set.passes = passesFilters(set);
  shown.samples = samples.filter((sample) => sample.set.passes && sample.values[state.type]);
  shown.total = sumOf(shown.samples);
}

const searchedTexts = {
  names: (func) => func.name,
  files: (func, frame) => fileOfFrame(frame),
  binaries: (func) => func.binary,
};

// Names such as operator() are common, so the text also matches as it stands.
function makeMatcher(query) {
  const has = (text) => text.toLowerCase().includes(query.toLowerCase());
  try {
    const pattern = new RegExp(query, "i");
    return (text) => has(text) || Boolean(pattern.exec(text)?.[0]);
  } catch {
    return has;
  }
}

// Returns the amount of the stacks with a match, and where it was found. What is in no name is looked for elsewhere.
function applySearch() {
  const query = state.search.trim();
  const matches = makeMatcher(query);
  const scopes = state.scope === "names" ? Object.keys(searchedTexts) : [state.scope];
  shown.matches = new Uint8Array(functions.length);
  const scope = query && scopes.find((one) => {
    frameFunctions.forEach((index, frame) => (shown.matches[index] ||= matches(searchedTexts[one](functions[index], frame))));
    return shown.matches.includes(1);
  });
  if (!scope) return { amount: makeAmount(), scope: state.scope };
  const amount = sumOf(shown.samples.filter((sample) => {
    for (let at = sample.start; at < sample.end; at++) if (shown.matches[frameFunctions[stacks[at]]]) return true;
    return false;
  }));
  return { amount, scope };
}
