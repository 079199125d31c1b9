// Renders verdicts and conditions as badges and sentences.

import { h, renderInlineCode } from "dom.js";
import { formatPercent, formatRatio, formatLabel } from "format.js";

export const STATUS_CLASSES = { better: "good", undecided: "", worse: "bad" };

const BASELINE_LABELS = { no_change: "no-change", mean: "the mean", median: "the median", trend: "the trend", seasonal: "the seasonal rule" };
const CLASS_BASELINE_LABELS = { mean: "the commonest class", median: "the recent majority" };

const CONDITIONS = {
  worse: ["Worse than no-change", "The model's error has lately been above that of repeating the last value."],
  saturated: ["Saturated", "Most nodes of a layer have almost no gradient, so the layer hardly learns. Dead nodes are reinitialized; if this keeps coming back, lower the learning rate."],
  silent: ["Silent", "No message has arrived for much longer than this stream's typical interval."],
  no_readings: ["No readings", "Messages still come, but this target has had no usable reading for much longer than its typical interval. The rejected input says why."],
  missing: ["Missing", "The stream's messages still come, but a field is absent, null or a status word."],
  stuck: ["Stuck", "A field has repeated one value for much longer than it normally does."],
  anomaly: ["Lasting anomaly", "A target's readings have stayed unlike its past."],
  prediction_drift: ["Prediction drift", "The distribution of your model's predictions has changed."],
  input_drift: ["Input drift", "An input's distribution, or its relation to the other fields, has changed."],
  bias: ["Biased", "The errors have moved to one side. Check the model's inputs and its calibration."],
  slice_error: ["High slice error", "The error on one segment is far above that on the rest of the cases. The slices say which."],
  slice_bias: ["Biased slice", "The errors on one segment have moved to one side. The slices say which."],
  challenger_wins: ["Challenger wins", "A challenger has been shown to beat the champion. The leaderboard says which."],
  drift: ["Drifted", "The model's error grew recently. Check whether the process or the sensor has changed."],
  leak: ["Likely leak", "An input seems to copy the target, so the error is too optimistic. Leave it out with `--inputs`."],
  collapsed: ["Collapsed input", "Scaling has made an input identical to another, so the model cannot tell them apart. Try `--shared-scale`."],
};

/** Return whether the figures in `row` describe the past, because its target has no current readings. */
export function isOutdated(row) {
  return Boolean(row?.is_outdated);
}

/** Return a badge for the `verdict` of `row`, which a stream with no model lacks. */
export function renderVerdictBadge(verdict, row) {
  if (verdict == null) return h("span.badge", "No model yet");
  if (isOutdated(row)) return h("span.badge", { title: "The verdict at the last reading." }, `Was ${verdict}`);
  return h(`span.badge.${STATUS_CLASSES[verdict]}`, formatLabel(verdict));
}

/** Return a badge for each of `conditions`. */
export function renderConditionBadges(conditions) {
  return getDescriptions(conditions).map(([label, description]) => h("span.badge.warn", { title: description.replaceAll("`", "") }, label));
}

/** Return a paragraph that explains each of `conditions`. */
export function renderConditionNotices(conditions) {
  return getDescriptions(conditions).map(([label, description]) => h("p.notice.warn", h("strong", `${label}. `), renderInlineCode(description)));
}

/** Return the verdict of `stream` as text, or the reason why it is withheld. */
export function describeVerdict(stream) {
  if (stream.target === null) return "This stream has had no case yet. Its fields are monitored meanwhile.";
  if (stream.withheld) return stream.withheld;
  if (!stream.scored) return "No case has been scored yet.";
  const model = stream.recipe.judge ? "Your model" : "The model";
  const rule = `the best simple rule, now ${getBaselineLabel(stream.best_baseline, stream.labels)}`;
  const headline = {
    better: `${model} beats ${rule}.`,
    worse: `${model} is worse than ${rule}.`,
    undecided: `${model} has not been shown to beat ${rule}.`,
  }[stream.verdict_vs_best];
  const claim = {
    better: "It beats no-change.",
    worse: "It is worse than no-change.",
    undecided: "The evidence does not yet separate it from no-change.",
  }[stream.verdict];
  return [isOutdated(stream) && "These verdicts date from the last reading.", headline, claim, describeRecentError(stream.relative_mae), describeVerdictVsMean(stream)].filter(Boolean).join(" ");
}

/** Return the name of `baseline` for a sentence, in the terms for classes if there are `labels`. */
export function getBaselineLabel(baseline, labels) {
  return (labels && CLASS_BASELINE_LABELS[baseline]) || BASELINE_LABELS[baseline];
}

/** Return the label and description of each of `conditions`. */
function getDescriptions(conditions) {
  return conditions.filter((name) => name in CONDITIONS).map((name) => CONDITIONS[name]);
}

function describeRecentError(relative) {
  if (relative == null) return "No-change has made no error lately.";
  if (relative >= 2) return `Its recent error is ${formatRatio(relative)} as large.`;
  if (Math.abs(relative - 1) < 0.005) return "Its recent error is the same.";
  return `Its recent error is ${formatPercent(Math.abs(relative - 1))} ${relative < 1 ? "lower" : "higher"}.`;
}

function describeVerdictVsMean({ verdict, verdict_vs_mean: versusMean, labels }) {
  const mean = labels ? "the commonest class" : "the running mean";
  if (versusMean === "better") return verdict === "better" ? `It also beats ${mean}.` : `It does beat ${mean}.`;
  if (versusMean === "worse") return `It is worse than ${mean}.`;
  return verdict === "better" && `It has not been shown to beat ${mean}, so the feed may be just noise.`;
}
