
// Elements, numbers as text, and the tooltip.

const byId = (id) => document.getElementById(id);
const tooltip = byId("tooltip");
const wholeNumbers = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function formatValue(value, unit = types[state.type].unit) {
  if (unit === "bytes") {
    const power = Math.min(4, Math.floor(Math.log2(value || 1) / 10));
    return `${(value / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
  }
  if (unit === "millionths") return (value / 1e6).toLocaleString("en", { maximumFractionDigits: 6 });
  if (unit !== "nanoseconds" || !value) return wholeNumbers.format(value);
  if (value < 1e5) return `${(value / 1e3).toFixed(1)} µs`;
  return value >= 1e9 ? `${(value / 1e9).toFixed(2)} s` : `${(value / 1e6).toFixed(1)} ms`;
}

const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;

function formatChange(amount) {
  const { before, after } = amount;
  return `${isNoise(amount) ? "~" : ""}${after > before ? "+" : after < before ? "−" : ""}${formatValue(Math.abs(after - before))}`;
}

function formatRelativeChange({ before, after }) {
  if (before === after) return "same";
  return !before ? "new" : !after ? "gone" : `${after > before ? "+" : "−"}${percent(Math.abs(after - before), before)}`;
}

function formatAmount(amount) {
  if (!isComparison) return formatValue(amount.after);
  return `${formatValue(amount.before)} before, ${formatValue(amount.after)} after ` +
    `(${formatChange(amount)}, ${formatRelativeChange(amount)}${isNoise(amount) ? ", within sampling noise" : ""})`;
}

// The count that goes with the type shown is the last one before it, such as "samples". There may be none.
function formatCount(list) {
  const index = types.findLastIndex((type, index) => index <= state.type && type.unit === "count");
  if (index < 0 || isComparison) return "";
  const count = sumOf(list, index).after;
  return `, ${wholeNumbers.format(count)} ${count === 1 ? types[index].name.replace(/s$/, "") : types[index].name}`;
}

function placeTooltip({ clientX, clientY }) {
  const margin = 14;
  const below = clientY + margin + tooltip.offsetHeight < innerHeight;
  const room = document.documentElement.clientWidth - tooltip.offsetWidth - 4;
  tooltip.style.left = `${Math.max(0, Math.min(clientX + margin, room))}px`;
  tooltip.style.top = `${below ? clientY + margin : clientY - margin - tooltip.offsetHeight}px`;
}
