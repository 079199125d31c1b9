// Turns mouse, touch and keyboard input on a plot into changes of its range. Horizontal positions are fractions of the plot's width.

const MIN_DRAG_PIXELS = 6;
const WHEEL_PIXELS_PER_DOUBLING = 250;
const PIXELS_PER_WHEEL_LINE = 30;

/** The part of the current range, in fractions of it, that each action shows. */
export const MOVES = { earlier: [-0.25, 0.75], later: [0.25, 1.25], in: [0.25, 0.75], out: [-0.5, 1.5] };
const KEY_MOVES = { ArrowLeft: MOVES.earlier, ArrowRight: MOVES.later, "+": MOVES.in, "=": MOVES.in, "-": MOVES.out, _: MOVES.out };
const KEY_PRESETS = { Home: "all", End: "latest" };

/**
 * Listen on `element`, and call the methods of `plot`:
 * `getFraction(clientX)`, `moveRange(from, to, { push })`, `selectPreset(name)`, `showSelection(from, to)` and `showCursor(event)`.
 */
export function attachGestures(element, plot) {
  const pointers = new Map();
  let drag = null;

  const zoomAt = (fraction, factor, options) => plot.moveRange(fraction * (1 - factor), fraction + (1 - fraction) * factor, options);

  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || event.target.closest("a, button")) return;
    pointers.set(event.pointerId, event.clientX);
    const selects = event.pointerType === "mouse" && !event.shiftKey && !event.target.closest(".position-axis");
    drag = { startX: event.clientX, selects, isMoving: pointers.size > 1 };
    element.setPointerCapture(event.pointerId);
    plot.showCursor(event);
  });

  element.addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return plot.showCursor(event);
    drag.isMoving ||= Math.abs(event.clientX - drag.startX) >= MIN_DRAG_PIXELS;
    if (!drag.isMoving) return;
    const before = [...pointers.values()].map(plot.getFraction);
    pointers.set(event.pointerId, event.clientX);
    const after = [...pointers.values()].map(plot.getFraction);
    plot.showCursor(drag.selects ? event : null);
    if (drag.selects) return plot.showSelection(plot.getFraction(drag.startX), after[0]);
    // The data under each pointer stays under it.
    const distance = (fractions) => Math.max(Math.abs(fractions[1] - fractions[0]), 0.05);
    const factor = pointers.size > 1 ? distance(before) / distance(after) : 1;
    const from = before[0] - after[0] * factor;
    plot.moveRange(from, from + factor);
  });

  const endDrag = (event) => {
    if (!pointers.delete(event.pointerId) || !drag.selects) return;
    plot.showSelection(null);
    const ends = [drag.startX, event.clientX].map((x) => Math.min(Math.max(plot.getFraction(x), 0), 1));
    const isSelection = event.type === "pointerup" && Math.abs(event.clientX - drag.startX) >= MIN_DRAG_PIXELS;
    if (isSelection && ends[0] !== ends[1]) plot.moveRange(Math.min(...ends), Math.max(...ends), { push: true });
  };
  element.addEventListener("pointerup", endDrag);
  element.addEventListener("pointercancel", endDrag);
  element.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && plot.showCursor(null));
  element.addEventListener("dblclick", (event) => zoomAt(plot.getFraction(event.clientX), 3, { push: true }));

  // The plot is tall, so the wheel scrolls the page until the user has clicked the plot or holds Ctrl, as a touchpad's pinch does.
  element.addEventListener("wheel", (event) => {
    const [deltaX, deltaY] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? PIXELS_PER_WHEEL_LINE : 1));
    if (Math.abs(deltaX) > Math.abs(deltaY)) {
      const shift = deltaX / element.clientWidth;
      plot.moveRange(shift, 1 + shift);
    } else if (event.ctrlKey || event.metaKey || document.activeElement === element) {
      zoomAt(plot.getFraction(event.clientX), 2 ** (deltaY / WHEEL_PIXELS_PER_DOUBLING));
    } else return;
    event.preventDefault();
  }, { passive: false });

  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (KEY_MOVES[event.key]) plot.moveRange(...KEY_MOVES[event.key]);
    else if (KEY_PRESETS[event.key]) plot.selectPreset(KEY_PRESETS[event.key]);
    else if (event.key === "Escape") element.blur();
    else return;
    event.preventDefault();
  });
}
