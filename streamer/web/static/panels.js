// What each panel of a stream's history shows: its layers, and its legend with the values at a point.

import { h } from "dom.js";
import { formatNumber, formatPercent } from "format.js";

const HEIGHTS = { target: 230, fault: 170, input: 76, error: 86, score: 56 };
const EMPTY_TABLE = { position: [], count: [] };
// Errors are averaged over up to this many points, so that the two lines can be told apart.
const ERROR_SMOOTHING_POINTS = 12;

/** Return the panels of `stream` for the `model` and `inputs` tables: the field at fault, the target, the `fields`, and the scores. */
export function buildPanels(stream, { model, inputs }, { fields, faultField, forecasts }) {
  const inputPanels = fields.map((field) => buildInputPanel(field, inputs ?? EMPTY_TABLE, field.name === faultField, stream));
  const faultPanels = inputPanels.filter(({ field }) => field === faultField);
  const otherPanels = inputPanels.filter(({ field }) => field !== faultField);
  if (!model) return [...faultPanels, ...otherPanels];
  return [
    ...faultPanels,
    { ...buildTargetPanel(stream, model, forecasts), isAtFault: faultField === stream.target },
    ...otherPanels,
    buildErrorPanel(stream, model),
    model.score.some((score) => score != null) && buildScorePanel(model),
  ].filter(Boolean);
}

/** Format the reading `value` of `field`: a number with its unit, or a class. */
export function formatReading(value, { labels, unit }, digits = 7) {
  if (value == null) return formatNumber(value);
  return labels ? (labels[Math.round(value)] ?? formatNumber(value)) : `${formatNumber(value, digits)}${unit ? ` ${unit}` : ""}`;
}

/** Return how many significant digits of `prediction` its interval from `lower` to `upper` justifies. */
export function countDigits({ prediction, lower, upper }) {
  const digits = Math.ceil(Math.log10(Math.abs(prediction) / (upper - lower))) + 2;
  return Number.isFinite(digits) ? Math.min(Math.max(digits, 4), 12) : 4;
}

/** Under a duration, a forecast that fell due between two readings is a point with no reading. */
export function hasDueForecasts(table) {
  return table.actual?.value.includes(null) ?? false;
}

/** Return `index`, or in a `table` with due forecasts the last index up to it at which `values` has one. */
function findValue(table, values, index) {
  return values[index] === null && hasDueForecasts(table) ? values.findLastIndex((value, other) => other <= index && value !== null) : index;
}

function renderEntry(kind, label, text) {
  return h("li", h(`i.swatch.${kind}`), label && h("span", label), h("b", text));
}

/** A summary has a mean and a range, and a mean of class codes means nothing. */
function describeReadings({ value, low, high }, index, field) {
  if (low?.[index] == null || low[index] === high[index]) return formatReading(value[index], field);
  if (field.labels) return "several values";
  const digits = countDigits({ prediction: value[index], lower: low[index], upper: high[index] });
  return `${formatReading(value[index], field, digits)} (${formatNumber(low[index], digits)} to ${formatNumber(high[index], digits)})`;
}

function buildReadingLayer(name, position, readings, labels) {
  const value = labels ? readings.value.map((code) => (code == null ? null : Math.round(code))) : readings.value;
  return { name, position, value, low: readings.low, high: readings.high };
}

function buildInputPanel(field, table, isAtFault, stream) {
  const readings = table.fields?.find(({ name }) => name === field.name) ?? { value: [] };
  return {
    title: field.name,
    field: field.name,
    role: field.is_prediction ? "your prediction" : stream.target === null || !field.is_input ? "" : "input",
    isAtFault,
    hasAxis: isAtFault,
    height: isAtFault ? HEIGHTS.fault : HEIGHTS.input,
    labels: field.labels,
    table,
    layers: [buildReadingLayer(isAtFault ? "fault" : "input", table.position, readings, field.labels)],
    renderLegend: (index) => h("li", h("b", describeReadings(readings, index, field))),
  };
}

function buildTargetPanel(stream, table, forecasts) {
  const { position, actual, prediction, lower, upper } = table;
  const field = stream.history.target;
  const selectColumn = (name) => forecasts.map((forecast) => forecast[name]);
  const forecastLayer = { name: "forecast", position: selectColumn("position"), value: selectColumn("prediction"), isContinuous: true };
  const selectClasses = (isWrong) => prediction.map((code, i) => (table.count[i] === 1 && (table.error[i] > 0) === isWrong ? code : null));
  const dots = { position, showsDots: true, hasLine: false };
  // Such a forecast is scored against the reading in force, which a stepped line shows.
  const readings = { ...buildReadingLayer("actual", position, actual, field.labels), isStepped: hasDueForecasts(table) };
  const getPoint = (index) => ({ prediction: field.labels && table.count[index] > 1 ? null : prediction[index], lower: lower[index], upper: upper[index] });
  const layers = field.labels
    ? [readings, { ...dots, name: "prediction", value: selectClasses(false) }, { ...dots, name: "wrong", value: selectClasses(true) }]
    : [{ name: "interval", position, low: lower, high: upper, mayOverflow: true }, readings, { name: "prediction", position, value: prediction, mayOverflow: true }];
  const renderPrediction = ({ prediction: value, ...point }, label) => {
    const digits = countDigits({ prediction: value, ...point });
    return [
      renderEntry(field.labels ? "prediction.dot" : "prediction", label, formatReading(value, field, digits)),
      field.labels
        ? renderEntry("wrong.dot", "Predicted wrong", "")
        : renderEntry("interval", "90% interval", point.lower == null ? formatNumber(null) : `${formatNumber(point.lower, digits)} to ${formatNumber(point.upper, digits)}`),
    ];
  };
  return {
    title: field.name,
    field: field.name,
    role: "target",
    hasAxis: true,
    height: field.labels ? Math.min(HEIGHTS.target, 60 + 30 * field.labels.length) : HEIGHTS.target,
    labels: field.labels,
    table,
    layers: [...layers, { ...forecastLayer, low: selectColumn("lower"), high: selectColumn("upper"), showsDots: forecasts.length <= 25 }],
    renderLegend: (index, forecast) => [
      renderEntry("actual", "Actual", forecast ? formatNumber(null) : describeReadings(actual, findValue(table, actual.value, index), field)),
      forecast ? renderPrediction(forecast, "Forecast") : renderPrediction(getPoint(findValue(table, prediction, index)), "Predicted"),
    ],
  };
}

function buildErrorPanel({ labels, recipe }, table) {
  const [model, baseline] = [table.error, table.baseline_error].map((errors) => smoothErrors(errors, table.count));
  const format = labels ? formatPercent : (error) => formatNumber(error, 3);
  return {
    title: labels ? "Wrong labels" : "Error",
    role: "moving average",
    height: HEIGHTS.error,
    includes: [0],
    isShare: Boolean(labels),
    table,
    layers: [{ name: "baseline", position: table.position, value: baseline }, { name: "prediction", position: table.position, value: model }],
    renderLegend: (index) => [
      renderEntry("prediction", recipe.judge ? "Your model" : "Model", format(model[findValue(table, model, index)])),
      renderEntry("baseline", "No-change", format(baseline[findValue(table, baseline, index)])),
    ],
  };
}

function smoothErrors(errors, counts) {
  const length = Math.min(ERROR_SMOOTHING_POINTS, Math.ceil(errors.length / 20));
  return errors.map((error, last) => {
    let [sum, count] = [0, 0];
    for (let index = Math.max(0, last - length + 1); index <= last; index++) {
      if (errors[index] != null) [sum, count] = [sum + errors[index] * counts[index], count + counts[index]];
    }
    return error == null ? null : sum / count;
  });
}

function buildScorePanel(table) {
  return {
    title: "Anomaly score",
    role: "1 is an event",
    height: HEIGHTS.score,
    includes: [0, 1],
    threshold: 1,
    table,
    layers: [{ name: "score", position: table.position, value: table.score }],
    renderLegend: (index) => h("li", h("b", table.score[findValue(table, table.score, index)]?.toFixed(2) ?? formatNumber(null))),
  };
}
