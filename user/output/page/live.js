
// A served page fetches itself again, and takes only the data. `served` names the events that there are.

const SHORTEST_PAUSE_MS = 2000;
const PAUSE_FACTOR = 10; // times as long as the last update took to draw

const live = { isPaused: false, hasEnded: false, updatedAt: new Date() };
const isSelecting = () => !getSelection().isCollapsed;

function showLiveness() {
  const since = live.updatedAt.toLocaleTimeString();
  const status = byId("liveness");
  status.className = live.hasEnded ? "ended" : live.isPaused || isSelecting() ? "paused" : "live";
  status.textContent = {
    live: "live",
    paused: `paused${live.isPaused ? "" : " while text is selected"}; as of ${since}`,
    ended: `ended: the tracer no longer answers; as of ${since}`,
  }[status.className];
  byId("pause").textContent = live.isPaused ? "Resume" : "Pause";
}

async function fetchPage() {
  try {
    const answer = await fetch(location.pathname + location.search);
    return answer.ok ? new DOMParser().parseFromString(await answer.text(), "text/html") : null;
  } catch {
    return null;
  }
}

function showAnew(page) {
  const cursor = flames.cursor && pathOf(flames.cursor);
  const anchor = () => flames.divs.get(flames.zoom)?.getBoundingClientRect().top ?? 0;
  const before = anchor();
  const hadTooltip = !tooltip.hidden;
  load(page);
  fillHeader();
  show({ filters: state.filters });
  if (scrollY) scrollBy(0, anchor() - before);
  if (cursor) placeCursor(boxAt(cursor));
  if (hadTooltip && flames.hovered) showTooltip(boxAt(pathOf(flames.hovered.box)), flames.hovered.point);
  live.updatedAt = new Date();
}

async function update() {
  const isHeld = () => live.isPaused || isSelecting() || document.hidden;
  let tookMs = 0;
  if (!isHeld()) {
    const page = await fetchPage();
    const started = performance.now();
    live.hasEnded = !page?.getElementById("profile");
    if (!live.hasEnded && !isHeld()) showAnew(page);
    tookMs = performance.now() - started;
  }
  showLiveness();
  setTimeout(update, Math.max(SHORTEST_PAUSE_MS, PAUSE_FACTOR * tookMs));
}

for (const name of served.events.length > 1 ? served.events : []) {
  const link = Object.assign(element("a", "", name), { href: `?event=${name}`, ariaCurrent: name === served.shown ? "page" : null });
  byId("events").append(link);
}
byId("pause").addEventListener("click", () => {
  live.isPaused = !live.isPaused;
  showLiveness();
});
document.addEventListener("selectionchange", showLiveness);
byId("live").hidden = false;
showLiveness();
setTimeout(update, SHORTEST_PAUSE_MS);
