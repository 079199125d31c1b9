// Draws the panels of a history as SVG. Colors come from CSS, so a change of theme needs no new drawing.

import { listPositionTicks, listValueTicks } from "axes.js";
import { findIndex, followsGap } from "points.js";

const SVG = "http://www.w3.org/2000/svg";
const PADDING = 6;
const AXIS_HEIGHT = 24;
const MAX_LABEL_LENGTH = 12;
const PIXELS_PER_CHARACTER = 6.8;
const MIN_PIXELS_PER_DOT = 14;
const MAX_COORDINATE = 1e5;

/** Create the SVG element `selector`, as `tag.class`, with `attributes` and `children`. */
function createShape(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(SVG, tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Return the `low`, `high` and `ticks` of the value axis of `panel`, for what lies in `range`. */
export function fitValueAxis(panel, range) {
  if (panel.labels) {
    const step = Math.ceil((panel.labels.length * 16) / panel.height);
    const truncate = (label) => (label.length > MAX_LABEL_LENGTH ? `${label.slice(0, MAX_LABEL_LENGTH - 1)}…` : label);
    const ticks = panel.labels.map((label, value) => ({ value, label: truncate(label) })).filter(({ value }) => value % step === 0);
    return { low: -0.3, high: panel.labels.length - 0.7, ticks };
  }
  const findBounds = (layers) => {
    let [low, high] = [Infinity, -Infinity];
    for (const { position, ...columns } of layers) {
      const end = findIndex(position, range.end);
      for (const values of [columns.value, columns.low, columns.high].filter(Boolean)) {
        for (let index = findIndex(position, range.start); index < end; index++) {
          if (values[index] != null) [low, high] = [Math.min(low, values[index]), Math.max(high, values[index])];
        }
      }
    }
    return [low, high];
  };
  let [low, high] = findBounds(panel.layers);
  const [readingLow, readingHigh] = findBounds(panel.layers.filter((layer) => !layer.mayOverflow));
  // A model's first predictions and intervals can be so far out that the readings would look flat.
  const margin = readingHigh - readingLow;
  if (margin > 0) [low, high] = [Math.max(low, readingLow - margin / 2), Math.min(high, readingHigh + margin / 2)];
  [low, high] = [Math.min(low, ...(panel.includes ?? [])), Math.max(high, ...(panel.includes ?? []))];
  if (low > high) return { low: 0, high: 1, ticks: [], isEmpty: true };
  if (high - low <= 1e-12 * Math.abs(high)) {
    const spread = Math.abs(high) / 20 || 1;
    [low, high] = [panel.includes || low === 0 ? low : low - spread, high + spread];
  }
  const ticks = [3, 4, 6, 9].map((count) => listValueTicks(low, high, (count * panel.height) / 130)).find((list) => list.length > 1) ?? [];
  return { low, high, ticks: panel.isShare ? ticks.map(({ value }) => ({ value, label: `${Number((100 * value).toPrecision(3))}%` })) : ticks };
}

/** Return the width that the labels of `valueAxes` need. */
export function measureGutter(valueAxes) {
  const lengths = valueAxes.flatMap(({ ticks }) => ticks.map(({ label }) => label.length));
  return Math.ceil(PIXELS_PER_CHARACTER * Math.max(4, ...lengths)) + 10;
}

/** Return the frame that all panels share: `range` of `axis`, across `width` pixels less the `gutter`. */
export function buildFrame(axis, range, width, gutter) {
  const plotWidth = Math.max(width - gutter, 1);
  const toX = (position) => roundCoordinate(((position - range.start) / (range.end - range.start)) * plotWidth);
  return { range, width, gutter, plotWidth, toX, ticks: listPositionTicks(axis, range, plotWidth) };
}

/** Return the drawing of `panel` on `valueAxis` in `frame`, with `marks` for events and the `future` shaded from that position. */
export function drawPanel(panel, valueAxis, frame, { marks, future }) {
  const { height } = panel;
  const { gutter, plotWidth, toX } = frame;
  const toY = (value) => roundCoordinate(PADDING + ((valueAxis.high - value) / (valueAxis.high - valueAxis.low)) * (height - 2 * PADDING));
  const drawVertical = (selector, position) => createShape(selector, { d: `M${toX(position)},0V${height}` });
  const drawSpan = (selector, start, end) => createShape(selector, { x: toX(start), width: Math.max(toX(end) - toX(start), 0), height });
  return createShape("svg", { width: frame.width, height, role: "img", "aria-label": `Chart of ${panel.title}` },
    valueAxis.ticks.map(({ value, label }) => createShape("text.value-label", { x: gutter - 8, y: toY(value) + 4 }, label)),
    createShape("svg", { x: gutter, width: plotWidth, height },
      future != null && drawSpan("rect.future", future, frame.range.end),
      marks.filter((mark) => mark.isSelected && mark.start < mark.position).map((mark) => drawSpan("rect.episode", mark.start, mark.position)),
      createShape("path.grid", { d: valueAxis.ticks.map(({ value }) => `M0,${Math.round(toY(value)) + 0.5}H${plotWidth}`).join("") }),
      createShape("path.grid.faint", { d: frame.ticks.map(({ position }) => `M${Math.round(toX(position)) + 0.5},0V${height}`).join("") }),
      panel.threshold != null && createShape("path.threshold", { d: `M0,${toY(panel.threshold)}H${plotWidth}` }),
      marks.filter((mark) => mark.isSelected || mark.field === panel.field).map((mark) => drawVertical(`path.event-line.${mark.tone}.${mark.isSelected ? "selected" : ""}`, mark.position)),
      panel.layers.map((layer) => drawLayer(layer, frame, toY, Boolean(panel.labels || layer.isStepped))),
      valueAxis.isEmpty && createShape("text.no-data", { x: plotWidth / 2, y: height / 2 + 4 }, "No readings in this range")));
}

/** Return the labeled position axis of `frame`. */
export function drawPositionAxis({ width, gutter, toX, ticks }) {
  const fits = ({ position, label }) => gutter + toX(position) + (label.length * PIXELS_PER_CHARACTER) / 2 <= width;
  return createShape("svg.position-axis", { width, height: AXIS_HEIGHT, "aria-hidden": true },
    ticks.filter(fits).map(({ position, label, isMajor }) => createShape(`text.${isMajor ? "major" : ""}`, { x: gutter + toX(position), y: 16 }, label)));
}

/** A layer has a line through `value` and a band from `low` to `high`, either of which may be absent. Both stop at gaps. */
function drawLayer({ name, position, value, low, high, showsDots, hasLine = true, isContinuous }, { range, plotWidth, toX }, toY, isStepped) {
  const first = Math.max(findIndex(position, range.start) - 1, 0);
  const end = Math.min(findIndex(position, range.end) + 1, position.length);
  const listRuns = (isPresent) => {
    const indices = Array.from({ length: Math.max(end - first, 0) }, (_, offset) => first + offset).filter(isPresent);
    const positions = indices.map((index) => position[index]);
    const runs = [];
    indices.forEach((index, order) => (order && (isContinuous || !followsGap(positions, order)) ? runs.at(-1).push(index) : runs.push([index])));
    return runs;
  };
  const tracePath = (run, getValue) => run.map((index, order) => {
    const [x, y] = [toX(position[index]), toY(getValue(index))];
    return order && isStepped ? `H${x}V${y}` : `${order ? "L" : ""}${x},${y}`;
  }).join("");
  const [getLow, getHigh] = [low, high].map((bounds) => (index) => bounds[index] ?? value?.[index]);
  const bands = low && high ? listRuns((index) => getLow(index) != null && getHigh(index) != null) : [];
  const lines = value ? listRuns((index) => value[index] != null) : [];
  const getValue = (index) => value[index];
  const isSparse = showsDots || lines.flat().length * MIN_PIXELS_PER_DOT < plotWidth;
  const dots = isSparse ? lines.flat() : lines.filter((run) => run.length === 1).flat();
  const gapSegments = lines.slice(1).map((run, order) => [lines[order].at(-1), run[0]]).filter(([from, to]) => to - from === 1);
  return createShape(`g.${name}`, {},
    createShape("path.band", { d: bands.map((run) => `M${tracePath(run, getHigh)}L${tracePath(run.toReversed(), getLow)}Z`).join("") }),
    hasLine && createShape("path.bridge", { d: gapSegments.map((pair) => `M${tracePath(pair, getValue)}`).join("") }),
    hasLine && createShape("path.line", { d: lines.map((run) => `M${tracePath(run, getValue)}`).join("") }),
    createShape("path.dots", { d: dots.map((index) => `M${tracePath([index], getValue)}h0`).join("") }));
}

function roundCoordinate(pixels) {
  return Math.round(10 * Math.min(Math.max(pixels, -MAX_COORDINATE), MAX_COORDINATE)) / 10;
}
