// The detail of one model: the state of its nodes, and its scaler bounds.

import { renderCard, h, renderMeter } from "dom.js";
import { formatCount, formatDuration, formatNumber, formatPercent, formatPlural, formatLabel } from "format.js";

const MIN_DENSE_NODES = 65;
const STAGES = { conv: "Convolution", lstm: "LSTM" };
const MEMBERS = { no_change: "No-change", gate: "Pretrained gate", linear: "Linear model" };

/** Return a card with the nodes of the `front_end` and of `layers`, the `reinits` and `rollbacks` counts, and the `blend` weights. */
export function renderNetworkCard({ front_end: stages = [], layers, update_ratio: updates, reinits, rollbacks, blend, recipe }) {
  const history = [
    describeReinits(reinits),
    rollbacks ? `Diverged weights were rolled back ${formatPlural(rollbacks, "time")}.` : "",
  ].join(" ");
  const members = Object.entries(blend).map(([name, weight]) => [MEMBERS[name] ?? formatLabel(name), weight]);
  return renderCard(recipe.judge ? "The built-in model's network" : "Network",
    layers.length ? `One square for each node. ${history}` : "This model has no hidden layer.",
    stages.map(({ name, units, update_ratio: update }) => renderLayer(units, STAGES[name], update)),
    layers.map((nodes, index) => renderLayer(nodes, `Layer ${index + 1}`, updates[index])),
    layers.length > 0 && renderNodeKey("Dead, just reinitialized"),
    members.some(([, weight]) => weight > 0) && renderFractions("Weight of each member in the prediction", members));
}

/** Return a card with the `bounds` of `target` and of `inputs`, and the `recall` of each of `labels`. */
export function renderInputsCard({ target, bounds, inputs, expansions, labels, recall, season, season_seconds: seconds }) {
  const hasImportance = inputs.some((input) => input.importance != null);
  const renderRow = (name, badges, { low, high, importance }) => h("tr",
    h("td", h("div.badges", name, badges)),
    h("td.number", formatNumber(low, 5)),
    h("td.number", formatNumber(high, 5)),
    hasImportance && h("td.number", formatNumber(importance, 2)));
  const renderWarning = (text) => h("span.badge.warn", text);
  return renderCard("Inputs and scaler bounds",
    `The bounds have ${expansions ? `widened ${formatPlural(expansions, "time")}` : "not had to widen"}.${season ? ` The feed repeats every ${seconds ? formatDuration(seconds) : formatPlural(season, "case")}.` : ""}`,
    h("table",
      h("thead", h("tr", h("th", "Field"), h("th.number", "Low"), h("th.number", "High"), hasImportance && h("th.number", "Importance"))),
      h("tbody",
        renderRow(target, h("span.badge", "Target"), labels ? {} : bounds),
        inputs.map((input) => renderRow(
          input.name,
          [input.moved && renderWarning("Moved"), input.collapsed && renderWarning("Collapsed"), input.leak && renderWarning("Likely leak")],
          input)))),
    labels && renderFractions("Recall of each class", labels.map((label, code) => [label, recall[code]])));
}

function renderLayer(nodes, title, update) {
  const saturated = nodes.filter((node) => node.saturated).length;
  return h("div.layer",
    h("h3", title, h("span.muted", `${saturated} of ${nodes.length} saturated · dW/W ${formatNumber(update, 2)}`)),
    renderNodes(nodes));
}

/** Return the sentence that explains the numbers in the squares, whose sum is `reinits`. */
export function describeReinits(reinits) {
  return reinits ? `A number is how often it was reinitialized: ${formatCount(reinits)} in all.` : "None has been reinitialized.";
}

/** Return a square for each of a layer's `nodes`. */
export function renderNodes(nodes) {
  return h(`div.nodes.${nodes.length >= MIN_DENSE_NODES ? "dense" : ""}`, nodes.map(renderNode));
}

/** Return the legend of the squares, with `deadLabel` for a dead node. */
export function renderNodeKey(deadLabel) {
  return h("ul.key", h("li", h("i.node"), "Learning"), h("li", h("i.node.saturated"), "Saturated"), h("li", h("i.node.dead"), deadLabel));
}

function renderNode({ saturation, saturated, dead, redraws }, index) {
  const title = `Node ${index + 1}: recent slope ${formatPercent(1 - saturation)} of its steepest, ${formatPlural(redraws, "reinitialization")}`;
  const state = dead ? "dead" : saturated ? "saturated" : "";
  const text = redraws > 99 ? "99+" : redraws || null;
  return h(`div.node.${state}`, { title, style: `--slope: ${(1 - saturation).toFixed(2)}` }, text);
}

function renderFractions(title, entries) {
  return h("div.section", h("h3", title), h("div.shares", entries.map(([name, fraction]) =>
    [h("span", name), renderMeter(0, fraction ?? 0), h("span.number", formatPercent(fraction))])));
}
