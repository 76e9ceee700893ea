
// The table of the functions within the zoom, and the lines, callers and callees of the chosen one.

const ROWS_AT_ONCE = 200;
const MAX_NEIGHBOURS = 50;
const MAX_LINES = 10;

const table = { samples: null, rows: [], listed: [], limit: ROWS_AT_ONCE, columns: [] };

const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);
const placeOf = ({ kind, file, binary }) => baseName(kind === "script" ? file : binary);
const placeOfFrame = (frame) => `${baseName(fileOfFrame(frame))}:${lineOfFrame(frame)}`;

// Lines change between versions, so a comparison has only files.
function hottestPlace({ func, lines }) {
  const hottest = lines.reduce((a, b) => ((sizeOf(b.own) - sizeOf(a.own) || sizeOf(b.total) - sizeOf(a.total)) > 0 ? b : a), lines[0]);
  return hottest && !isComparison && func.kind === "script" ? placeOfFrame(hottest.frame) : placeOf(func);
}

// A column has a value to sort by, and its text. A narrow page leaves the spare ones out.
function amountColumns(part, name = part) {
  const side = (id, which) => ({ id, value: (row) => row[part][which], text: (row) => formatValue(row[part][which]) });
  if (!isComparison) return [{ ...side(name, "after"), share: (row) => percent(row[part].after, flames.zoom.after) }];
  const difference = {
    id: `${name} change`,
    value: (row) => row[part].after - row[part].before,
    text: (row) => formatChange(row[part]),
    share: (row) => formatRelativeChange(row[part]),
    changeOf: (row) => row[part],
  };
  return [...[side(`${name} before`, "before"), side(`${name} after`, "after")].map((one) => ({ ...one, isSpare: part === "total" })), difference];
}

const textColumn = (id, text) => ({ id, value: text, text, isText: true });
const sortColumn = () => table.columns.find((column) => column.id === state.sort) ?? table.columns[isComparison ? 2 : 0];

// `own` is a script function's with the native code that it calls. Where no script runs, it is the same as `self`.
function chooseColumns() {
  const ranksScripts = isMixed && state.frames === "mixed";
  return [
    ...(ranksScripts ? amountColumns("own", "with native") : []),
    ...(ranksScripts && isComparison ? amountColumns("self").slice(-1).map((one) => ({ ...one, isSpare: true })) : amountColumns("self")),
    ...amountColumns("total"),
    textColumn("function", (row) => row.func.name),
    textColumn("where", hottestPlace),
  ];
}

function ownerOf(sample) {
  for (let at = sample.end - 1; at >= sample.start; at--) if (functions[frameFunctions[stacks[at]]].kind === "script") return at;
  return sample.end - 1;
}

// A function that recurs counts once for a stack.
function addUpFunctions() {
  const makeSums = () => ({ self: makeAmount(), own: makeAmount(), total: makeAmount(), lastSample: null });
  const all = functions.map((func) => ({ func, lines: [], ...makeSums() }));
  const lines = new Array(frameFunctions.length);
  for (const sample of table.samples) {
    const owner = ownerOf(sample);
    const count = (sums, at) => {
      if (sums.lastSample !== sample) addTo(sums.total, sample);
      if (at === sample.end - 1) addTo(sums.self, sample);
      if (at === owner) addTo(sums.own, sample);
      sums.lastSample = sample;
    };
    for (let at = sample.start + data.groupDepth; at < sample.end; at++) {
      const frame = stacks[at];
      const row = all[frameFunctions[frame]];
      count(row, at);
      if (!lineOfFrame(frame)) continue;
      if (!lines[frame]) row.lines.push((lines[frame] = { frame, ...makeSums() }));
      count(lines[frame], at);
    }
  }
  return all.filter((row) => row.lastSample);
}

// `step` is -1 for callers and 1 for callees.
function neighboursOf(func, step) {
  const amounts = new Map();
  const counted = new Array(functions.length);
  for (const sample of table.samples) {
    const first = sample.start + data.groupDepth;
    for (let at = Math.max(first, first - step); at < Math.min(sample.end, sample.end - step); at++) {
      if (frameFunctions[stacks[at]] !== func.index) continue;
      const other = frameFunctions[stacks[at + step]];
      if (counted[other] !== sample) addUnder(amounts, functions[other], sample);
      counted[other] = sample;
    }
  }
  return [...amounts].sort((a, b) => sizeOf(b[1]) - sizeOf(a[1]));
}

function figuresOf(amount, chosen) {
  const second = isComparison ? formatChange(amount) : percent(amount.after, chosen.total.after);
  return [formatValue(amount.after), second].map((text) => element("span", "figure", text));
}

function endList(list, count, limit) {
  if (count > limit) list.append(element("p", "faint", `and ${count - limit} more`));
  if (!count) list.append(element("p", "faint", "none"));
}

function drawLines(chosen) {
  const all = [...chosen.lines].sort((a, b) => sizeOf(b.total) - sizeOf(a.total));
  byId("lines").replaceChildren(...all.slice(0, MAX_LINES).map(({ frame, total }) => {
    const line = element("div", "", "");
    line.append(...figuresOf(total, chosen), element("span", "name", chosen.func.kind === "script" ? `line ${lineOfFrame(frame)}` : placeOfFrame(frame)));
    return line;
  }));
  endList(byId("lines"), all.length, MAX_LINES);
}

function drawNeighbours(list, chosen, step) {
  const all = neighboursOf(chosen.func, step);
  list.replaceChildren(...all.slice(0, MAX_NEIGHBOURS).map(([func, amount]) => {
    const button = element("button", "", "");
    button.append(...figuresOf(amount, chosen), element("span", "name", func.name));
    button.title = placeOf(func);
    button.addEventListener("click", () => choose(func));
    return button;
  }));
  endList(list, all.length, MAX_NEIGHBOURS);
}

function drawChosen(chosen) {
  byId("details").hidden = !chosen;
  if (!chosen) return;
  byId("chosen").textContent = chosen.func.name;
  byId("chosen-place").textContent = chosen.func.file || chosen.func.binary;
  byId("chosen-amount").textContent = `${formatAmount(chosen.total)}; itself ${formatAmount(chosen.self)}`;
  drawLines(chosen);
  drawNeighbours(byId("callers"), chosen, -1);
  drawNeighbours(byId("callees"), chosen, 1);
}

const classOf = (column) => (column.isText ? column.id : `figure ${column.isSpare ? "spare" : ""}`);

function drawHeading(column) {
  const heading = element("th", classOf(column), "");
  const button = element("button", "", column.id);
  const isSorted = column === sortColumn();
  button.addEventListener("click", () => change({ sort: column.id, ascending: isSorted ? !state.ascending : Boolean(column.isText) }));
  heading.ariaSort = !isSorted ? "none" : state.ascending ? "ascending" : "descending";
  heading.append(button);
  return heading;
}

function drawRow(row, isChosen) {
  const line = element("tr", isChosen ? "chosen" : "", "");
  for (const column of table.columns) {
    const sign = !column.changeOf ? "" : isNoise(column.changeOf(row)) ? "noise" : ["less", "", "more"][Math.sign(column.value(row)) + 1];
    const cell = element("td", `${classOf(column)} ${sign}`, column.text(row));
    if (sign === "noise") cell.title = "Within sampling noise";
    if (column.share) cell.append(" ", element("span", "share", column.share(row)));
    if (column.id === "function") cell.prepend(element("i", row.func.kind, ""));
    line.append(cell);
  }
  line.title = `${row.func.name}\n${placeOf(row.func)}`;
  line.addEventListener("click", () => choose(row.func));
  return line;
}

function drawTable() {
  if (table.samples !== flames.zoom.samples) {
    table.samples = flames.zoom.samples;
    table.rows = addUpFunctions();
    table.columns = chooseColumns();
  }
  const sorted = sortColumn();
  const direction = state.ascending ? 1 : -1;
  table.listed = table.rows.filter((row) => !state.search.trim() || shown.matches[row.func.index]);
  for (const row of table.listed) row.order = sorted.value(row);
  table.listed.sort((a, b) => direction * ((a.order > b.order) - (a.order < b.order)) || sizeOf(b.total) - sizeOf(a.total));

  const chosen = state.chosen ? table.rows.find((row) => keyOf(row.func) === state.chosen) : table.listed[0];
  table.position = table.listed.indexOf(chosen);
  byId("rows").replaceChildren(...table.listed.slice(0, table.limit).map((row) => drawRow(row, row === chosen)));
  byId("more").hidden = table.listed.length <= table.limit;
  byId("more").textContent = `Show more of the other ${wholeNumbers.format(table.listed.length - table.limit)}`;
  const focused = [...byId("headings").children].indexOf(document.activeElement.parentElement);
  byId("headings").replaceChildren(...table.columns.map(drawHeading));
  byId("headings").children[focused]?.firstChild.focus();
  drawChosen(chosen);
}

const choose = (func) => change({ chosen: keyOf(func) });

function stepThroughRows(step) {
  const row = table.listed[table.position + step];
  if (!row) return;
  if (table.position + step === table.limit) table.limit += ROWS_AT_ONCE;
  choose(row.func);
  byId("rows").querySelector(".chosen")?.scrollIntoView({ block: "center" });
}

const tableKeys = {
  ArrowUp: () => stepThroughRows(-1),
  ArrowDown: () => stepThroughRows(1),
  ArrowLeft: () => byId("callers").querySelector("button")?.click(),
  ArrowRight: () => byId("callees").querySelector("button")?.click(),
  Escape: () => change({ zoom: [] }),
};

byId("more").addEventListener("click", () => {
  table.limit *= 5;
  drawTable();
});
