// The history of a stream: panels on one axis, with range buttons, event marks and a cursor.

import { formatPosition, formatRange } from "axes.js";
import { loadHistory, report } from "data.js";
import { h, renderInlineCode, setChildren } from "dom.js";
import { buildFrame, drawPanel, drawPositionAxis, fitValueAxis, measureGutter } from "drawing.js";
import { findSelectedEvent, locateEvents, renderEventMarks, renderSelectedEvent } from "event_views.js";
import { formatCount, formatPlural, formatStreamName } from "format.js";
import { MOVES, attachGestures } from "gestures.js";
import { listForecasts } from "horizons.js";
import { buildPanels, hasDueForecasts } from "panels.js";
import { findIndex, findNearest } from "points.js";
import { NO_RANGE, buildRangeParameters, constrainRange, listPresets, resolveRange } from "range.js";
import { buildStreamLink, getParameters, setParameters } from "route.js";

const DEFAULT_FIELD_COUNT = 6;
const FIELD_PAGE_SIZE = 12;
// The data reaches beyond the range, so that a pan shows something at once.
const LOADED_MARGIN = 0.15;
// Browsers limit how often a page may change its URL.
const URL_DELAY_MS = 200;
const MAX_CURSOR_PIXELS = 40;
const POSITION_ROUNDING = 1e-3;
const MOVE_BUTTONS = [["earlier", "←", "Earlier"], ["out", "−", "Zoom out"], ["in", "+", "Zoom in"], ["later", "→", "Later"]];

/** The card with the history of one stream and target. */
export class HistoryCard {
  #name = h("span.muted");
  #caption = h("p.caption");
  #controls = h("div.controls");
  #notice = h("div.stack");
  #panels = h("div");
  #cursorLine = h("div.cursor", { hidden: "" });
  #cursorLabel = h("div.cursor-label", { hidden: "" });
  #selection = h("div.selection", { hidden: "" });
  #plot = h("div.plot", { tabindex: 0, role: "group", "aria-label": "History. Arrow keys pan, plus and minus zoom, Home shows all, and End the latest." },
    this.#panels, this.#selection, this.#cursorLine, this.#cursorLabel);
  #footer = h("div.plot-footer.small.muted");
  element = h("section.card.history", h("div.history-heading", h("div.history-title", h("h2", "History"), this.#name), this.#controls, this.#caption), this.#notice, this.#plot, this.#footer);

  #stream;
  #fieldCount;
  #loaded = {};
  #loading = null;
  #pendingRange = null;
  #urlTimer;
  #cursor = null;
  #drawn = null;

  constructor() {
    attachGestures(this.#plot, {
      getFraction: (clientX) => this.#getFraction(clientX),
      moveRange: (...move) => this.#moveRange(...move),
      selectPreset: (name) => this.#selectPreset(name),
      showSelection: (from, to) => this.#showSelection(from, to),
      showCursor: (event) => this.#showCursor(event),
    });
    this.element.addEventListener("click", ({ target }) => {
      const { preset, move, fieldCount } = target.closest("button")?.dataset ?? {};
      if (preset) this.#selectPreset(preset);
      if (move) this.#moveRange(...MOVES[move], { push: true });
      if (fieldCount) this.#fieldCount = Number(fieldCount);
      if (fieldCount) this.#refresh();
    });
    addEventListener("hashchange", () => this.#discardPendingRange());
    new ResizeObserver(() => this.#drawn && this.#drawn.frame.width !== this.#plot.clientWidth && requestAnimationFrame(() => this.#draw())).observe(this.#plot);
  }

  /** Show `stream`, the response of api/stream, in the range that the URL selects. */
  async showStream(stream) {
    if (!this.#stream || buildStreamLink(stream) !== buildStreamLink(this.#stream)) {
      [this.#loaded, this.#fieldCount, this.#cursor] = [{}, DEFAULT_FIELD_COUNT, null];
    }
    this.#stream = stream;
    this.element.hidden = !stream.history;
    await this.#refresh();
  }

  /** Return what the URL and the stream select: the range, the event, the forecasts and the fields. */
  #resolveView() {
    const [stream, parameters] = [this.#stream, getParameters()];
    const { history } = stream;
    const events = locateEvents(stream.events, history.axis);
    const event = findSelectedEvent(events, parameters);
    const forecasts = listForecasts(stream);
    const lead = Math.max(0, (forecasts.at(-1)?.position ?? 0) - history.latest);
    const range = this.#pendingRange ?? resolveRange(parameters, history, { event, lead, defaultsToAll: Boolean(report) });
    const faultField = parameters.get("field");
    const relatedFields = [faultField, ...(event?.detail?.inputs ?? []), ...(event?.detail?.related ?? []).map(({ field }) => field), ...stream.faults.map(({ field }) => field)];
    const getRank = ({ name }) => (relatedFields.includes(name) ? relatedFields.indexOf(name) : relatedFields.length);
    // The target's panel already shows an external prediction.
    const isListed = ({ name, is_prediction: isPrediction }) => name !== stream.target && (!isPrediction || stream.target === null || name === faultField);
    const allFields = history.fields.filter(isListed).toSorted((a, b) => getRank(a) - getRank(b));
    const fields = allFields.length <= this.#fieldCount + 1 ? allFields : allFields.slice(0, this.#fieldCount);
    return { range, events, event, forecasts, lead, faultField, fields, hiddenCount: allFields.length - fields.length };
  }

  /** Draw what is loaded, then load what the view needs. One request is under way at a time. */
  async #refresh() {
    this.#draw();
    this.#loading ??= this.#loadTables().finally(() => (this.#loading = null));
    await this.#loading;
  }

  async #loadTables() {
    while (this.#stream.history && this.element.isConnected) {
      const [stream, loaded] = [this.#stream, this.#loaded];
      const { range, fields } = this.#resolveView();
      const margin = LOADED_MARGIN * (range.end - range.start);
      // Readings that came after the stream's figures would be drawn over its forecast.
      const end = Math.min(range.end + margin, stream.history.last + stream.history.interval / 2);
      const request = { start: range.start - margin, end, fields: fields.map(({ name }) => name) };
      const key = JSON.stringify([request, Math.min(stream.history.latest, request.end), request.end >= stream.history.latest && stream.cases]);
      if (key === loaded.key) return;
      const tables = await loadHistory(stream, request).catch(() => null);
      Object.assign(loaded, tables ? { key, tables, hasFailed: false } : { key: null, hasFailed: true });
      this.#draw();
      if (!tables) return;
    }
  }

  #moveRange(from, to, { push = false } = {}) {
    const { range, lead } = this.#resolveView();
    const span = range.end - range.start;
    this.#pendingRange = constrainRange({ start: range.start + from * span, end: range.start + to * span }, this.#stream.history, lead);
    const commit = () => this.#changeUrl(buildRangeParameters(this.#pendingRange), push);
    clearTimeout(this.#urlTimer);
    if (push) return commit();
    this.#urlTimer = setTimeout(commit, URL_DELAY_MS);
    this.#refresh();
  }

  #selectPreset(name) {
    const isDefault = name === "latest" && !report && !getParameters().has("event");
    this.#changeUrl({ ...NO_RANGE, last: isDefault ? null : name }, true);
  }

  #changeUrl(parameters, push) {
    this.#discardPendingRange();
    setParameters(parameters, { push });
    this.#refresh();
  }

  #discardPendingRange() {
    clearTimeout(this.#urlTimer);
    this.#pendingRange = null;
  }

  #draw() {
    const [stream, { tables, hasFailed }] = [this.#stream, this.#loaded];
    if (!stream.history || !this.element.isConnected) return;
    const view = this.#resolveView();
    const { range, events, event, forecasts } = view;
    const { axis } = stream.history;
    const panels = tables ? buildPanels(stream, tables, view) : [];
    const valueAxes = panels.map((panel) => fitValueAxis(panel, range));
    const frame = buildFrame(axis, range, this.#plot.clientWidth, measureGutter(valueAxes));
    const marks = events.filter(({ position }) => position >= range.start && position <= range.end).map((mark) => ({ ...mark, isSelected: mark === event }));
    const future = forecasts.length ? stream.history.latest : null;
    setChildren(this.#name, formatStreamName(stream));
    setChildren(this.#caption, `${formatRange(axis, range)}. `, describeDetail(panels.find(({ field }) => field === stream.target)?.table ?? panels[0]?.table, range));
    setChildren(this.#controls, renderControls(stream.history, range));
    setChildren(this.#notice,
      event?.kind && renderSelectedEvent(stream, event),
      hasFailed && h("p.notice.warn", "This range could not be loaded. The page keeps trying."),
      !stream.history.is_kept && h("p.notice", renderInlineCode("The history is switched off by `history_bytes`, so only the latest cases are shown.")));
    setChildren(this.#panels, renderEventMarks(stream, marks, frame), panels.map((panel, index) =>
      h(`div.panel.${panel.isAtFault ? "at-fault" : ""}`,
        h("div.panel-heading", h("h3", panel.title, h("span.muted", panel.role), panel.isAtFault && h("span.badge.warn", "At fault")), h("ul.legend")),
        drawPanel(panel, valueAxes[index], frame, { marks, future }),
        (panel.hasAxis || index === panels.length - 1) && drawPositionAxis(frame))));
    setChildren(this.#footer, renderFooter(view));
    this.#plot.ariaBusy = !tables;
    this.#drawn = { panels, frame, forecasts };
    this.#drawCursor();
  }

  #getFraction(clientX) {
    const { gutter, plotWidth } = this.#drawn.frame;
    return (clientX - this.#plot.getBoundingClientRect().left - gutter) / plotWidth;
  }

  #showSelection(from, to) {
    this.#selection.hidden = from === null;
    const { gutter, plotWidth } = this.#drawn.frame;
    const [left, right] = [from, to].map((fraction) => gutter + plotWidth * Math.min(Math.max(fraction, 0), 1)).sort((a, b) => a - b);
    this.#selection.style.cssText = `left: ${left}px; width: ${right - left}px`;
  }

  #showCursor(event) {
    const fraction = event && this.#getFraction(event.clientX);
    const isInside = event && fraction >= 0 && fraction <= 1 && !event.target.closest(".marks");
    this.#cursor = isInside ? { fraction, top: event.clientY - this.#plot.getBoundingClientRect().top } : null;
    this.#drawCursor();
  }

  /** Fill each legend with the values at the cursor, or else with the last ones in the range. */
  #drawCursor() {
    const { panels, frame: { range, toX, gutter, plotWidth }, forecasts } = this.#drawn;
    const { axis, interval, latest } = this.#stream.history;
    const pointer = this.#cursor && range.start + this.#cursor.fraction * (range.end - range.start);
    const findPoint = (table) => {
      if (pointer === null) return table.position.findLastIndex((position) => position >= range.start && position <= range.end);
      const index = findNearest(table, pointer);
      return Math.abs(toX(table.position[index]) - toX(pointer)) <= MAX_CURSOR_PIXELS ? index : -1;
    };
    const ahead = pointer > latest ? forecasts.filter(({ isOrigin }) => !isOrigin) : [];
    const forecast = ahead[findNearest({ position: ahead.map(({ position }) => position) }, pointer)];
    this.#panels.querySelectorAll(".legend").forEach((legend, index) => {
      setChildren(legend, panels[index].renderLegend(forecast ? -1 : findPoint(panels[index].table), forecast));
    });
    this.#cursorLine.hidden = this.#cursorLabel.hidden = pointer === null || !panels.length;
    if (this.#cursorLine.hidden) return;
    const { table } = panels[0];
    const index = forecast ? -1 : findPoint(table);
    const position = forecast?.position ?? table.position[index] ?? pointer;
    const x = Math.min(Math.max(toX(position), 0), plotWidth);
    this.#cursorLine.style.left = `${gutter + x}px`;
    this.#cursorLabel.textContent = formatPosition(axis, position, interval) + (table.count[index] > 1 ? ` · ${formatCount(table.count[index])} cases` : "");
    const left = x < plotWidth / 2 ? x + 10 : x - 10 - this.#cursorLabel.offsetWidth;
    this.#cursorLabel.style.cssText = `left: ${Math.max(0, gutter + left)}px; top: ${this.#cursor.top - 34}px`;
  }
}

function describeDetail(table, { start, end }) {
  const counts = table?.count.slice(findIndex(table.position, start - POSITION_ROUNDING), findIndex(table.position, end + POSITION_ROUNDING)) ?? [];
  if (!counts.length) return "";
  const total = counts.reduce((sum, count) => sum + count, 0);
  const size = formatPlural(total, hasDueForecasts(table) ? "point" : "case");
  return total === counts.length ? `${size}.` : `${size}, as means and extremes.`;
}

function renderControls(history, range) {
  const presets = listPresets(history).map(([name, label]) => h("button", { "data-preset": name, "aria-pressed": name === range.last }, label));
  const moves = MOVE_BUTTONS.map(([name, symbol, label]) => h("button", { "data-move": name, "aria-label": label, title: label }, symbol));
  return [h("div.segments", { role: "group", "aria-label": "Range" }, presets), h("div.segments", { role: "group", "aria-label": "Zoom and pan" }, moves)];
}

function renderFooter({ fields, hiddenCount }) {
  const addedCount = Math.min(hiddenCount, FIELD_PAGE_SIZE);
  return [
    h("span",
      hiddenCount > 0 && h("button.button", { "data-field-count": fields.length + addedCount }, `Show ${addedCount === hiddenCount ? "" : `${addedCount} of `}${formatCount(hiddenCount)} more fields`),
      fields.length > DEFAULT_FIELD_COUNT + 1 && h("button.button", { "data-field-count": DEFAULT_FIELD_COUNT }, "Show fewer")),
    h("span.mouse-only", "Drag to zoom, Shift-drag to pan, Ctrl-scroll to zoom, double-click to zoom out. Keys: ← → + −"),
    h("span.touch-only", "Pinch to zoom, swipe to pan, tap for values."),
  ];
}
