// A target's horizons: the latest forecast of each, the choice among them, and their errors.

import { formatPosition } from "axes.js";
import { buildLineTrace, renderLegendEntry } from "charts.js";
import { h } from "dom.js";
import { formatNumber, formatPercent, formatPlural } from "format.js";
import { countDigits, formatReading } from "panels.js";
import { getColor } from "theme.js";
import { isOutdated } from "verdict.js";

const MAX_TICKS = 12;

/** Format `horizon`, a number of cases or a duration. */
function formatHorizon(horizon) {
  return typeof horizon === "number" ? formatPlural(horizon, "case") : horizon;
}

/** Return the forecast path of `stream` by position on its history's axis. A numeric one starts at the last reading. */
export function listForecasts({ horizons = [], history, labels, last_actual: actual, last_time: lastTime }) {
  if (!history) return [];
  const isTimed = history.axis === "time";
  const origin = (isTimed ? lastTime : null) ?? history.latest;
  const forecasts = horizons
    .filter(({ prediction }) => prediction != null)
    .map((entry) => ({ ...entry, position: (isTimed ? entry.time : null) ?? origin + entry.horizon * (isTimed ? history.interval : 1) }))
    .filter(({ position }) => position > origin)
    .sort((a, b) => a.position - b.position);
  if (!forecasts.length || labels || actual == null) return forecasts;
  return [{ position: origin, prediction: actual, lower: actual, upper: actual, isOrigin: true }, ...forecasts];
}

/** Return the tile with the next forecast of `stream` at its selected horizon, or null if it has none. */
export function renderForecastTile(stream) {
  const forecast = listForecasts(stream).find(({ horizon }) => horizon === stream.horizon);
  if (!forecast) return null;
  const { target, axis, interval } = stream.history;
  const digits = countDigits(forecast);
  const certainty = stream.labels
    ? forecast.probability != null && `probability ${formatPercent(forecast.probability)}`
    : forecast.lower != null && `90%: ${formatNumber(forecast.lower, digits)} to ${formatNumber(forecast.upper, digits)}`;
  const position = formatPosition(axis, forecast.position);
  return h("div.tile.next-forecast",
    h("span", isOutdated(stream) ? "Last forecast" : stream.horizons.length > 1 ? `Forecast ${formatHorizon(stream.horizon)} ahead` : "Next forecast"),
    h("strong", formatReading(forecast.prediction, target, digits)),
    h("span", certainty || "no interval yet"),
    h("span", `for ${axis === "time" && interval >= 60 ? position.slice(0, 16) : position}`));
}

/** Return the menu of the horizons of `stream`, or null if it has only one. */
export function renderHorizonMenu({ horizons = [], horizon: selected, horizon_count: pageCount }) {
  if (horizons.length < 2) return null;
  const options = horizons.slice(0, pageCount).map(({ horizon }) => h("option", { value: horizon, selected: horizon === selected ? "" : null }, formatHorizon(horizon)));
  return h("label.horizon.small", h("span.muted", "Horizon"), h("select", options));
}

/** Return the figure of the model's and no-change's mean error at each horizon of `stream`. */
export function buildHorizonFigure({ horizons, horizon: selected, labels }) {
  const x = horizons.map((_, index) => index);
  const names = horizons.map(({ horizon }) => String(horizon));
  const buildTrace = (name, tone, key, width) => ({
    ...buildLineTrace(name, tone, names, horizons.map((entry) => entry[key]), { width }),
    mode: horizons.length > 48 ? "lines" : "lines+markers",
    marker: { size: 6, color: getColor(tone) },
  });
  const step = Math.ceil(horizons.length / MAX_TICKS);
  const index = horizons.findIndex(({ horizon }) => horizon === selected);
  const title = horizons.every(({ horizon }) => typeof horizon === "number") ? "Horizon, in cases" : "Horizon";
  return {
    caption: `${labels ? "Share of wrong labels" : "Mean absolute error"} over all cases. Select a point to show that horizon.`,
    key: [renderLegendEntry("Model", "accent"), renderLegendEntry("No-change", "ink")],
    traces: [buildTrace("No-change", "ink", "no_change_mae", 1.5), buildTrace("Model", "accent", "mae", 2.5)],
    shapes: [{ type: "rect", layer: "below", yref: "paper", y0: 0, y1: 1, x0: index - 0.4, x1: index + 0.4, line: { width: 0 }, fillcolor: getColor("accent", 0.12) }],
    xaxis: { type: "category", tickvals: x.filter((i) => (i + 1) % step === 0).map((i) => names[i]), tickangle: 0, title: { text: title, font: { size: 12 }, standoff: 6 } },
    yaxis: { rangemode: "tozero", ...(labels ? { tickformat: ".1~%" } : { tickformat: ",~g", hoverformat: ".4~r" }) },
  };
}
