
// Memory over time. Reserved memory can be a thousand times the resident, so each has its own plot,
// from zero to its peak. A series has the highest value of each step, and then stays at `last`.

function plotSeries(series, lengthNs) {
  const steps = lengthNs / data.stepNs;
  const height = (value) => (100 - (100 * value) / (series.peak || 1)).toFixed(2);
  const line = series.highest.map((value, step) => `V${height(value)}H${Math.min(step + 1, steps)}`).join("") +
    `V${height(series.last)}H${steps}`;
  const plot = byId("plot").content.firstElementChild.cloneNode(true);
  plot.querySelector("svg").setAttribute("viewBox", `0 0 ${steps} 100`);
  plot.querySelector(".area").setAttribute("d", `M0 100${line}V100Z`);
  plot.querySelector(".line").setAttribute("d", `M0 ${height(series.highest[0])}${line}`);
  plot.querySelector(".peak").style.left = `${(100 * series.peakNs) / lengthNs}%`;
  plot.addEventListener("mousemove", (event) => {
    const { left, width } = plot.getBoundingClientRect();
    const step = Math.max(0, Math.floor(((event.clientX - left) / width) * steps));
    tooltip.hidden = false;
    tooltip.replaceChildren(`${formatValue(series.highest[step] ?? series.last, "bytes")} ${series.name} at ` +
      formatValue(step * data.stepNs, "nanoseconds"));
    placeTooltip(event);
  });
  plot.addEventListener("mouseleave", () => (tooltip.hidden = true));
  return plot;
}

const timelineNs = Math.max(data.durationNs, ...data.series.map((series) => series.peakNs));
for (const series of data.series) {
  const caption = element("figcaption", "", "");
  caption.append(element("b", "", series.name), element("span", "",
    ` peak ${formatValue(series.peak, "bytes")} at ${formatValue(series.peakNs, "nanoseconds")}, ` +
    `last ${formatValue(series.last, "bytes")}`));
  const axis = element("div", "axis", "");
  axis.append(element("span", "", "0"), element("span", "", formatValue(timelineNs, "nanoseconds")));
  const figure = element("figure", series.name, "");
  figure.append(caption, plotSeries(series, timelineNs), axis);
  byId("timeline").append(figure);
}
