// A stream's challengers against its champion, and the layers of those that expose them.

import { renderCard, h } from "dom.js";
import { formatCount, formatNumber, formatPercent, formatPlural, formatRatio } from "format.js";
import { describeReinits, renderNodeKey, renderNodes } from "model.js";
import { renderVerdictBadge } from "verdict.js";

/** Return a card that ranks the champion of `stream` and its challengers, or null without any. */
export function renderLeaderboard(stream) {
  if (!stream.models) return null;
  const champion = {
    name: stream.champion ?? "Built-in model", isChampion: true, mae_vs_champion: 1,
    mae: stream.mae.model, bias: stream.bias, log_loss: stream.log_loss, scored: stream.scored,
  };
  const models = [champion, ...stream.models].toSorted((a, b) => getRank(a) - getRank(b));
  const renderRow = (model) => h("tr",
    h("td", h("div.badges", h("strong", model.name), model.isChampion ? h("span.badge", "Champion") : renderVerdictBadge(model.verdict_vs_champion))),
    h("td.number", formatError(model.mae, stream.labels)),
    h("td.number", formatRatio(model.mae_vs_champion)),
    h("td.number.wide-only", formatRatio(model.recent_mae_vs_champion)),
    h("td.number.wide-only", stream.labels ? formatNumber(model.log_loss, 3) : formatBias(model)),
    h("td.number.wide-only", formatCount(model.scored)));
  return renderCard("Leaderboard", describeWinners(stream.models),
    h("table",
      h("thead", h("tr", h("th", "Model"), h("th.number", stream.labels ? "Wrong" : "MAE"),
        h("th.number", { title: "Its error over the champion's, on the same cases" }, "Ratio"),
        ["Recent ratio", stream.labels ? "Log loss" : "Bias", "Cases"].map((text) => h("th.number.wide-only", text)))),
      h("tbody", models.map((model) => [renderRow(model), renderNotes(model)]))));
}

/** Return a card with the node map of each of the challengers `models` that exposes its layers. */
export function renderChallengerNetworks({ models = [] }) {
  return models.filter((model) => model.layers).map(({ name, layers, reinits }) =>
    renderCard(`The network of ${name}`,
      `One square for each node. ${describeReinits(reinits)}`,
      layers.map(({ saturation, nodes }, index) =>
        h("div.layer", h("h3", `Layer ${index + 1}`, h("span.muted", `${formatPercent(saturation)} saturated`)), renderNodes(nodes))),
      renderNodeKey("Dead")));
}

/** Format the mean `error`, which is a fraction of wrong classes if there are `labels`. */
export function formatError(error, labels) {
  return labels && error != null ? `${(100 * error).toFixed(1)}%` : formatNumber(error);
}

/** Format `bias` to the precision of `mae`, so that a negligible one reads as 0. */
export function formatBias({ bias, mae }) {
  return formatNumber(Math.abs(bias ?? NaN) < mae / 1000 ? 0 : bias, 2);
}

function getRank({ mae, mae_vs_champion: ratio }) {
  return ratio ?? (mae === 0 ? 1 : Number.MAX_VALUE);
}

function describeWinners(models) {
  const winners = models.filter((model) => model.verdict_vs_champion === "better").map((model) => model.name);
  const result = winners.length ? `${winners.join(", ")} ${winners.length > 1 ? "beat" : "beats"} the champion.` : "No challenger has been shown to beat the champion.";
  const correction = models.length > 1 ? ` The verdicts allow for ${models.length} challengers.` : "";
  return `${result} Each is compared with it on the cases that both predicted.${correction}`;
}

function renderNotes({ missing, failures = {}, last_failure: lastFailure, afresh_at: afreshAt }) {
  const failureCount = Object.values(failures).reduce((sum, count) => sum + count, 0);
  const notes = [
    missing > 0 && `No prediction for ${formatPlural(missing, "case")}.`,
    failureCount > 0 && `${formatPlural(failureCount, "call")} failed. The last: ${lastFailure}.`,
    afreshAt != null && `Started afresh at case ${formatCount(afreshAt)}, with no saved state to continue from.`,
  ].filter(Boolean);
  return notes.length > 0 && h("tr", h("td.muted.small", { colspan: 6, style: "padding-top: 0; border: 0" }, notes.join(" ")));
}
