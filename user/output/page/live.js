// A served page reloads itself, because it may fetch nothing. The address keeps the view.
const RELOAD_AFTER_MS = 5000;
let reloadTimer;

// It holds still while someone reads it.
function postponeReload() {
  clearTimeout(reloadTimer);
  reloadTimer = setTimeout(() => {
    const isInUse = document.activeElement.matches("input, select") || !getSelection().isCollapsed;
    if (document.hidden || isInUse) postponeReload();
    else location.reload();
  }, RELOAD_AFTER_MS);
}

for (const kind of ["pointermove", "pointerdown", "keydown", "wheel"])
  addEventListener(kind, postponeReload, { passive: true, capture: true });
postponeReload();
