// Describes events in sentences. Every result is plain text.

import { formatCount, formatLabel, formatNumber, formatPercent, formatPlural, formatTimestamp } from "format.js";

const FAULT_NAMES = { anomaly: "an anomaly", stuck: "a stuck value", missing: "missing readings", input_drift: "input drift", prediction_drift: "prediction drift", slice_error: "a high error", slice_bias: "bias" };

const STATISTIC_LABELS = {
  value: "value",
  mae: "mean absolute error",
  short_mean: "mean of 8 readings",
  medium_mean: "mean of 32 readings",
  long_mean: "mean of 256 readings",
  change: "change between readings",
  short_mean_change: "mean change over 8 readings",
  medium_mean_change: "mean change over 32 readings",
  short_pattern_distance: "distance from earlier short patterns",
  long_pattern_distance: "distance from earlier long patterns",
  daily_profile_distance: "distance from the daily profile",
  local_deviation: "deviation from the recent mean",
  value_given_other_fields: "value, given the other fields",
};
const INCREMENTS_SUFFIX = "_of_increments";

const KIND_LABELS = { drift: "Error drift", verdict_vs_best: "Verdict", verdict_vs_champion: "Verdict" };
const INFORMATIONAL_KINDS = ["verdict", "verdict_vs_best", "verdict_vs_champion", "recovered"];

const HEADLINES = {
  anomaly: (field, { statistic }) => `${field} has ${statistic === "new_category" ? "a new value" : "an anomaly"}`,
  stuck: (field) => `${field} is stuck`,
  missing: (field) => `${field} is missing`,
  input_drift: (field) => `The input ${field} has drifted`,
  prediction_drift: (field) => `The prediction ${field} has drifted`,
  bias: (field) => `The errors of ${field} have moved to one side`,
  drift: (_, { inputs, statistic }) => `The ${statistic === "log_loss" ? "log loss" : "error"} grew${inputs.length ? `; inputs that moved: ${inputs.join(", ")}` : ""}`,
  recovered: (field, { kind, new_normal: isNewNormal }) =>
    isNewNormal ? `${formatLabel(getFaultName(kind))} in ${field} has become the new normal` : `${field} has recovered from ${getFaultName(kind)}`,
  verdict: (_, { verdict }) => `The verdict against no-change changed to “${verdict}”`,
  verdict_vs_best: (_, { verdict }) => `The verdict against the best rule changed to “${verdict}”`,
  saturation: (_, { layer, observed }) => `${{ conv: "The convolution", lstm: "The LSTM" }[layer] ?? `Layer ${layer}`} is ${formatPercent(observed)} saturated`,
  collapse: (_, { inputs }) => `Collapsed by scaling: ${inputs.join(", ")}`,
  leak: (_, { inputs }) => `Seems to copy the target: ${inputs.join(", ")}`,
  verdict_vs_champion: (field, { verdict }) => `The verdict of ${field} against the champion changed to “${verdict}”`,
  challenger_failure: (field, { message }) => `The challenger ${field} failed: ${message}`,
  slice_error: (field) => `The error for ${field} is far above the rest's`,
  slice_bias: (field) => `The errors for ${field} have moved to one side`,
  slice_drift: (field) => `The error for ${field} grew`,
  rollback: () => "Diverged weights were rolled back",
};

/** Return whether an event of `kind` reports a fault, and not a recovery or a verdict. */
export function isFault({ kind }) {
  return !INFORMATIONAL_KINDS.includes(kind);
}

/** Return the name of an event's `kind`. */
export function getEventLabel({ kind }) {
  return KIND_LABELS[kind] ?? formatLabel(kind);
}

/** Return what happened in an event of `kind` on `field`, with `detail`. */
export function describeEvent({ kind, field, detail }) {
  const horizon = kind.startsWith("verdict") && detail.horizon != null ? ` at horizon ${detail.horizon}` : "";
  const subject = detail.share == null ? field : `${field}=${detail.value ?? "(missing)"}`;
  return (HEADLINES[kind]?.(subject, detail) ?? formatLabel(kind)) + horizon + (detail.model ? ` in ${detail.model}` : "");
}

/** Return the evidence, start and related faults in the `detail` of an event of `kind`. It may be empty. */
export function explainEvent({ kind, time, detail }) {
  const related = detail.related?.map((fault) => `${getFaultName(fault.kind)} in ${fault.field}`).join(", ");
  const sentences = [detail.statistic && describeEvidence(kind, detail), (time == null || detail.start_time !== time) && describeStart(detail), related && `Related: ${related}`];
  return sentences.filter(Boolean).map((sentence) => `${sentence}.`).join(" ");
}

function getFaultName(kind) {
  return FAULT_NAMES[kind] ?? kind;
}

function describeEvidence(kind, { statistic, expected, observed, value }) {
  const category = value == null ? "other values" : `“${value}”`;
  if (statistic === "run_length") {
    const run = kind === "stuck" ? `One value for ${formatPlural(observed, "reading")}` : `No reading in ${formatPlural(observed, "record")}`;
    return `${run}, expected ${expected ? `at most ${formatCount(expected)}` : "no gap"}`;
  }
  if (statistic === "new_category") return `Observed ${value == null ? "a new value" : category}, after ${formatPlural(expected, "known value")}`;
  if (statistic === "category_frequency") return `Share of ${category}: expected ${formatPercent(expected)}, observed ${formatPercent(observed)}`;
  const name = statistic.replace(INCREMENTS_SUFFIX, "");
  const label = formatLabel(STATISTIC_LABELS[name] ?? name) + (name === statistic ? "" : " (of the increments)");
  return `${label}: expected ${formatNumber(expected)}, observed ${formatNumber(observed)}`;
}

function describeStart({ start_time: time, start_case: startCase, record_count: recordCount }) {
  if (time != null) return `Began at ${formatTimestamp(time)}`;
  if (startCase != null) return `Began at case ${formatCount(startCase)}`;
  return recordCount > 1 && `Began ${formatPlural(recordCount - 1, "record")} earlier`;
}
