// The page of one stream and target.

import { renderFaultsCard } from "activity.js";
import { Chart, buildErrorFigure } from "charts.js";
import { setChildren, h } from "dom.js";
import { renderEventsCard } from "event_views.js";
import { formatCount, formatNumber, formatPercent } from "format.js";
import { HistoryCard } from "history.js";
import { buildHorizonFigure, renderForecastTile, renderHorizonMenu } from "horizons.js";
import { formatError, renderChallengerNetworks, renderLeaderboard } from "leaderboard.js";
import { renderInputsCard, renderNetworkCard } from "model.js";
import { renderRejectionsCard } from "rejections.js";
import { getOverviewLink, getParameters } from "route.js";
import { renderSliceCards } from "slices.js";
import { renderConditionNotices, renderVerdictBadge, describeVerdict } from "verdict.js";

/** The view of one stream and target. */
export class StreamPage {
  #heading = h("div.stack");
  #history = new HistoryCard();
  #errors = new Chart("Error against the baselines");
  #horizons = new Chart("Error by horizon", selectHorizon);
  #charts = h("div.pair");
  #cards = h("div.pair");
  #activity = h("div.stack");
  #rejections = h("div");
  #scrollsToEvent = opensEvent();
  element = h("div.stack", this.#heading, this.#history.element, this.#activity, this.#charts, this.#cards, this.#rejections);

  constructor() {
    this.#heading.addEventListener("change", ({ target }) => selectHorizon(target.value));
    addEventListener("hashchange", () => (this.#scrollsToEvent = opensEvent()));
    this.#activity.addEventListener("click", ({ target }) => target.closest("a")?.href === location.href && this.#history.element.scrollIntoView());
  }

  /** Render `stream`, the response of api/stream. */
  async showData(stream) {
    const back = h("a.small", { href: getOverviewLink() }, "← All streams");
    const hasModel = stream.target !== null;
    setChildren(this.#heading,
      h("div", back,
        h("div.title", h("h1", stream.stream.split(/(?<=\/)/).map((level) => [level, h("wbr")]), " ", h("span.muted", stream.target)), renderVerdictBadge(stream.verdict_vs_best, stream), renderHorizonMenu(stream)),
        h("p.sentence", describeVerdict(stream))),
      h("div.concerns", renderConditionNotices(stream.concerns)),
      h("div.tiles",
        renderForecastTile(stream),
        hasModel && renderMainTiles(stream),
        stream.pending_predictions !== null && renderTile("Pending predictions", formatCount(stream.pending_predictions), "waiting for a label")),
      renderLeaderboard(stream),
      renderSliceCards(stream));
    setChildren(this.#activity, stream.faults.length > 0 && renderFaultsCard(stream.faults, { page: stream }),
      renderEventsCard(stream.events, stream),
      stream.scored > 0 && h("div.tiles", renderScoreTiles(stream)));
    setChildren(this.#cards, hasModel && [renderNetworkCard(stream), renderChallengerNetworks(stream), renderInputsCard(stream)]);
    setChildren(this.#rejections, renderRejectionsCard(stream));
    const menu = this.#heading.querySelector("select");
    if (menu && menu !== document.activeElement) menu.value = stream.horizon;
    await Promise.all([this.#showHistory(stream), this.#showCharts(stream)]);
  }

  async #showHistory(stream) {
    await this.#history.showStream(stream);
    if (this.#scrollsToEvent) this.#history.element.scrollIntoView();
    this.#scrollsToEvent = false;
  }

  #showCharts(stream) {
    const figures = [
      stream.errors?.case.length > 0 && [this.#errors, buildErrorFigure(stream)],
      stream.horizons?.length > 1 && stream.horizons[0].mae != null && [this.#horizons, buildHorizonFigure(stream)],
    ].filter(Boolean);
    const elements = figures.map(([chart]) => chart.element);
    if (elements.length !== this.#charts.children.length || elements.some((element) => !this.#charts.contains(element))) {
      this.#charts.replaceChildren(...elements);
      dispatchEvent(new Event("resize")); // Plotly measures its charts again.
    }
    return Promise.all(figures.map(([chart, figure]) => chart.drawFigure(figure)));
  }
}

/** Return whether the URL is that of an event's link, with no range of the user's own. */
function opensEvent() {
  const parameters = getParameters();
  return parameters.has("event") && !parameters.has("from") && !parameters.has("last");
}

/** Open the page of `horizon`, with the same range. */
function selectHorizon(horizon) {
  const parameters = getParameters();
  parameters.set("horizon", horizon);
  location.hash = parameters;
}

function renderTile(label, value, note) {
  return h("div.tile", h("span", label), h("strong", value), h("span", note));
}

function renderErrorTile(label, value, labels) {
  return renderTile(label, formatError(value, labels), labels ? "wrong, all cases" : "mean error, all cases");
}

function renderMainTiles({ mae, labels, recipe, horizon, coverage, brier, cases }) {
  return [
    renderErrorTile(recipe.judge ? "Your model" : "Model", mae.model, labels),
    renderErrorTile("No-change", mae.no_change, labels),
    labels ? renderTile("Brier score", formatNumber(brier), "0 is perfect") : renderTile("Inside the interval", formatPercent(coverage), "lately; the aim is 90%"),
    renderTile("Cases", formatCount(cases), `${recipe.model} model, horizon ${horizon}`),
  ];
}

function renderScoreTiles({ mae, labels, rmse, bias, wape, log_loss: logLoss, auc }) {
  return [
    mae.challenger != null && renderErrorTile("Built-in model", mae.challenger, labels),
    renderErrorTile(labels ? "Commonest class" : "Running mean", mae.mean, labels),
    mae.control != null && renderErrorTile("Negative control", mae.control, labels),
    rmse != null && renderTile("RMSE", formatNumber(rmse), "all cases"),
    wape != null && renderTile("WAPE", `${formatNumber(100 * wape, 3)}%`, "all cases"),
    bias != null && renderTile("Bias", formatNumber(bias, 3), "prediction less actual"),
    logLoss != null && renderTile("Log loss", formatNumber(logLoss, 3), "all cases"),
    auc != null && renderTile("AUC", auc.toFixed(3), "all cases"),
  ];
}
