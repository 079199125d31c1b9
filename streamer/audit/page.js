// The model card page: the verdict, each check with its limitation, and the plots.

import { Chart, escapeLabel, buildCaseAxis, buildLineTrace, renderLegendEntry } from "charts.js";
import { h } from "dom.js";
import { formatCount, formatNumber } from "format.js";
import { getColor, createThemeButton } from "theme.js";
import { getBaselineLabel } from "verdict.js";

const card = JSON.parse(document.getElementById("card").textContent);
const STATUS_CLASSES = { pass: "good", fail: "bad", warning: "warn", note: "" };
const MAX_BARS = 12;

/** Return the title `text` of an axis, as part of a Plotly axis. */
const buildAxisTitle = (text) => ({ title: { text, font: { size: 12 }, standoff: 8 } });

function buildPredictionFigure() {
  const { case: x, actual, prediction } = card.trace;
  const predictionTrace = buildLineTrace("Prediction", "accent", x, prediction);
  return {
    caption: `The last ${x.length} cases of ${card.targets[0]}, each predicted by the live model before it learned from them.`,
    key: [renderLegendEntry("Actual", "ink"), renderLegendEntry("Prediction", "accent")],
    traces: [
      buildLineTrace("Actual", "ink", x, actual, { width: 1.5, shape: card.labels ? "hvh" : "linear" }),
      card.labels ? { ...predictionTrace, mode: "markers", marker: { color: getColor("accent"), size: 6 } } : predictionTrace,
    ],
    xaxis: buildCaseAxis(),
    yaxis: {
      ...buildAxisTitle(escapeLabel(card.targets[0])),
      ...(card.labels ? { tickvals: card.labels.map((_, code) => code), ticktext: card.labels.map(escapeLabel) } : { hoverformat: ".5~r" }),
    },
  };
}

function buildGateFigure() {
  const { loss, shuffled_losses: shuffled } = card.gate;
  const real = { type: "line", yref: "paper", x0: loss, x1: loss, y0: 0, y1: 1, line: { color: getColor("accent"), width: 3 } };
  return {
    caption: "The lowest loss of any shape, on the real rows and on each shuffle. With signal, the real rows lie well to the left.",
    key: [renderLegendEntry("Real rows", "accent"), renderLegendEntry("Shuffles", "muted")],
    traces: [
      { name: "Shuffles", type: "histogram", x: shuffled, nbinsx: 15, marker: { color: getColor("muted", 0.6) } },
      { x: [loss], y: [0], mode: "markers", marker: { color: getColor("accent") }, hoverinfo: "skip" },
    ],
    shapes: [real],
    xaxis: buildAxisTitle("Lowest loss"),
    yaxis: { ...buildAxisTitle("Number of shuffles"), rangemode: "nonnegative", dtick: shuffled.length <= 30 ? 1 : undefined },
  };
}

function buildBarFigure(caption, [valueTitle, nameTitle], entries, isHighlighted) {
  const positions = entries.map((_, index) => index);
  const color = entries.map((entry) => (isHighlighted(entry) ? getColor("accent") : getColor("muted", 0.5)));
  return {
    caption,
    traces: [{ name: "", type: "bar", orientation: "h", x: entries.map(([, value]) => value), y: positions, marker: { color }, hoverinfo: "x" }],
    xaxis: { ...buildAxisTitle(valueTitle), showgrid: true },
    yaxis: { ...buildAxisTitle(nameTitle), showgrid: false, autorange: "reversed", tickvals: positions, ticktext: entries.map(([name]) => escapeLabel(name)) },
  };
}

function buildShapeFigure() {
  const entries = card.shapes.map(({ shape, loss }) => [shape.join("-"), loss]);
  const caption = "The reference network's loss on the rows before the held-out ones, smallest shape first.";
  return buildBarFigure(caption, ["Loss", "Shape"], entries, ([name]) => name === card.reference.shape.join("-"));
}

function buildImportanceFigure() {
  const entries = Object.entries(card.importance).sort((a, b) => b[1] - a[1]).slice(0, MAX_BARS);
  return buildBarFigure("Scaled error that permuting an input adds.", ["Added error", "Input"], entries, ([, added]) => added > 0);
}

function buildLagFigure() {
  const getPeakBits = ([, entry]) => Math.max(...entry.by_lag) - entry.floor;
  const tones = ["accent", "violet", "good", "warn"];
  const best = Object.entries(card.information).sort((a, b) => getPeakBits(b) - getPeakBits(a)).slice(0, tones.length);
  const lags = best[0][1].by_lag.map((_, lag) => lag);
  return {
    caption: "Bits shared with the target, for the inputs that share most. Dotted lines are their noise floors.",
    key: best.map(([name], index) => renderLegendEntry(name, tones[index])),
    traces: best.flatMap(([name, entry], index) => [
      buildLineTrace(escapeLabel(name), tones[index], lags, entry.by_lag),
      { ...buildLineTrace("", tones[index], lags, lags.map(() => entry.floor), { width: 1, dash: "dot" }), hoverinfo: "skip" },
    ]),
    xaxis: { ...buildCaseAxis(), dtick: 1, ...buildAxisTitle("Rows earlier") },
    yaxis: { ...buildAxisTitle("Bits"), rangemode: "tozero", hoverformat: ".3f" },
  };
}

function buildTrainingFigure() {
  const { validation_loss: losses, best_pass: best } = card.training;
  return {
    caption: "The reference network's validation loss in the last fold. The dot is the pass that was kept.",
    traces: [
      buildLineTrace("Loss", "accent", losses.map((_, pass) => pass), losses),
      { x: [best], y: [losses[best]], mode: "markers", marker: { color: getColor("ink"), size: 8 }, hoverinfo: "skip" },
    ],
    xaxis: { ...buildCaseAxis(), ...buildAxisTitle("Pass") },
    yaxis: { ...buildAxisTitle("Validation loss"), hoverformat: ".4~r" },
  };
}

const figures = { "Held-out predictions": buildPredictionFigure, Gate: buildGateFigure, Shapes: buildShapeFigure, Importance: buildImportanceFigure, "Lag profile": buildLagFigure, Training: buildTrainingFigure };
const charts = Object.keys(figures).map((title) => new Chart(title));
const drawCharts = () => Object.values(figures).forEach((figure, index) => charts[index].drawFigure(figure()));
const renderTile = (label, value, note, tone = "") => h(`div.tile.${tone}`, h("span", label), h("strong", value), h("span", note));
const renderErrorTile = (subject, value, note, tone) =>
  renderTile(`${subject} ${card.labels ? "error rate" : "MAE"}`, card.labels ? `${(100 * value).toFixed(1)}%` : formatNumber(value), note, tone);
const getBaselineClass = ({ beaten }) => (beaten ? "" : "bad");
const [headline, ...rest] = card.verdict.split(": ");
const isBetter = card.verdict_vs_best === "better";
const reason = rest.join(": ");

document.body.append(
  h("header", h("div.bar",
    h("span.brand", h("img", { src: document.querySelector("link[rel=icon]").href, alt: "" }), "Streamer"),
    h("span.status", "Model card"),
    createThemeButton(drawCharts))),
  h("main.stack",
    h("div", h("h1.title", headline), h("p.sentence", isBetter ? reason : reason[0].toUpperCase() + reason.slice(1)), h("p.muted", card.question)),
    [...card.notices, ...(card.collapsed.length ? [card.checks[0].finding] : [])].map((text) => h("p.notice.warn", text)),
    h("div.tiles",
      renderErrorTile("Live model", card.mae, "on the held-out rows", isBetter ? "good" : ""),
      renderErrorTile("Best rule", card.baselines.best.mae, `most often ${getBaselineLabel(card.best_baseline, card.labels)}`, getBaselineClass(card.baselines.best)),
      renderErrorTile("No-change", card.baseline_mae, "repeats the last value", getBaselineClass(card.baselines.no_change)),
      renderErrorTile(card.labels ? "Majority rule" : "Mean rule", card.mean_mae, `predicts ${getBaselineLabel("mean", card.labels)}`, getBaselineClass(card.baselines.mean)),
      renderErrorTile("Reference", card.reference.mae, "after many passes"),
      renderTile("Gate p-value", card.gate.p_value.toFixed(2), "against shuffles", card.gate.passed ? "" : "bad"),
      renderTile("Held-out rows", formatCount(card.scored), "used for scoring")),
    h("section.card", h("h2", "Checks"), h("p.caption", card.caution),
      h("ul.list", card.checks.map((check) => h("li",
        h("h3", check.name),
        h(`span.badge.${STATUS_CLASSES[check.status]}`, check.status),
        h("p", check.finding),
        h("p.muted", `Limit: ${check.limit}`))))),
    h("div.pair", charts.map((chart) => chart.element))));
drawCharts();
