
// The table of functions, and the callers and callees of the chosen one.

const ROWS_AT_ONCE = 200;
const MAX_NEIGHBOURS = 50;

const table = { samples: null, rows: [], listed: [], limit: ROWS_AT_ONCE };

function placeOf({ kind, file, firstLine, binary }) {
  const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);
  return kind === "script" ? `${baseName(file)}${firstLine ? `:${firstLine}` : ""}` : baseName(binary);
}

// A column has a value to sort by, and its text.
function amountColumns(part) {
  const side = (id, name) => ({ id, value: (row) => row[part][name], text: (row) => formatValue(row[part][name]) });
  if (!isComparison) return [{ ...side(part, "after"), share: (row) => percent(row[part].after, shown.total.after) }];
  const difference = { id: `${part} change`, value: (row) => row[part].after - row[part].before, text: (row) => formatChange(row[part]) };
  return [side(`${part} before`, "before"), side(`${part} after`, "after"), { ...difference, isChange: true }];
}

const textColumn = (id, text) => ({ id, value: text, text, isText: true });
const columns = [
  ...amountColumns("self"),
  ...amountColumns("total"),
  textColumn("function", (row) => row.func.name),
  ...(isComparison ? [] : [textColumn("where", (row) => placeOf(row.func))]),
];
const sortColumn = () => columns.find((column) => column.id === state.sort) ?? columns[isComparison ? 2 : 0];

// A function that recurs counts once for a stack.
function addUpFunctions() {
  const all = functions.map((func) => ({ func, self: makeAmount(), total: makeAmount(), lastSample: null }));
  for (const sample of shown.samples) {
    for (let at = sample.start + data.groupDepth; at < sample.end; at++) {
      const row = all[frameFunctions[stacks[at]]];
      if (row.lastSample !== sample) addTo(row.total, sample);
      if (at === sample.end - 1) addTo(row.self, sample);
      row.lastSample = sample;
    }
  }
  return all.filter((row) => row.lastSample);
}

// `step` is -1 for callers and 1 for callees.
function neighboursOf(func, step) {
  const amounts = new Map();
  const counted = new Array(functions.length);
  for (const sample of shown.samples) {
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

function drawNeighbours(list, chosen, step) {
  const all = neighboursOf(chosen.func, step);
  list.replaceChildren(...all.slice(0, MAX_NEIGHBOURS).map(([func, amount]) => {
    const button = element("button", "", "");
    const figures = isComparison ? [formatValue(amount.after), formatChange(amount)] : [formatValue(amount.after), percent(amount.after, chosen.total.after)];
    button.append(...figures.map((text) => element("span", "figure", text)), element("span", "name", func.name));
    button.title = placeOf(func);
    button.addEventListener("click", () => choose(func));
    return button;
  }));
  if (all.length > MAX_NEIGHBOURS) list.append(element("p", "faint", `and ${all.length - MAX_NEIGHBOURS} more`));
  if (!all.length) list.append(element("p", "faint", "none"));
}

function drawChosen(chosen) {
  byId("details").hidden = !chosen;
  if (!chosen) return;
  byId("chosen").textContent = chosen.func.name;
  byId("chosen-place").textContent = chosen.func.file || chosen.func.binary;
  byId("chosen-amount").textContent = `${formatAmount(chosen.total)}; itself ${formatAmount(chosen.self)}`;
  drawNeighbours(byId("callers"), chosen, -1);
  drawNeighbours(byId("callees"), chosen, 1);
}

function drawRow(row, isChosen) {
  const line = element("tr", isChosen ? "chosen" : "", "");
  for (const column of columns) {
    const sign = column.isChange ? ["less", "", "more"][Math.sign(column.value(row)) + 1] : "";
    const cell = element("td", column.isText ? column.id : `figure ${sign}`, column.text(row));
    if (column.share) cell.append(" ", element("span", "share", column.share(row)));
    if (column.id === "function") cell.prepend(element("i", row.func.kind, ""));
    line.append(cell);
  }
  line.title = `${row.func.name}\n${placeOf(row.func)}`;
  line.addEventListener("click", () => choose(row.func));
  return line;
}

function drawTable() {
  if (table.samples !== shown.samples) Object.assign(table, { samples: shown.samples, rows: addUpFunctions() });
  const sorted = sortColumn();
  const direction = state.ascending ? 1 : -1;
  table.listed = table.rows.filter((row) => !state.search || shown.matches[row.func.index]);
  for (const row of table.listed) row.order = sorted.value(row);
  table.listed.sort((a, b) => direction * ((a.order > b.order) - (a.order < b.order)) || sizeOf(b.total) - sizeOf(a.total));

  const chosen = state.chosen ? table.rows.find((row) => keyOf(row.func) === state.chosen) : table.listed[0];
  table.position = table.listed.indexOf(chosen);
  byId("rows").replaceChildren(...table.listed.slice(0, table.limit).map((row) => drawRow(row, row === chosen)));
  byId("more").hidden = table.listed.length <= table.limit;
  byId("more").textContent = `Show more of the other ${wholeNumbers.format(table.listed.length - table.limit)}`;
  for (const column of columns) column.heading.ariaSort = column !== sorted ? "none" : state.ascending ? "ascending" : "descending";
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
};

for (const column of columns) {
  const button = element("button", "", column.id);
  button.addEventListener("click", () =>
    change({ sort: column.id, ascending: column === sortColumn() ? !state.ascending : Boolean(column.isText) }));
  column.heading = element("th", column.isText ? column.id : "figure", "");
  column.heading.append(button);
  byId("headings").append(column.heading);
}
byId("more").addEventListener("click", () => {
  table.limit *= 5;
  drawTable();
});
