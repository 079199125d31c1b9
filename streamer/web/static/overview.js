// The table of streams, those that need attention first. One page of rows is rendered at a time.

import { renderFaultsCard } from "activity.js";
import { report } from "data.js";
import { renderEmptyState, setChildren, h, renderMeter, renderInlineCode } from "dom.js";
import { renderEventTimeline, renderEventsCard } from "event_views.js";
import { formatAge, formatCount, formatPlural, formatRatio, formatStreamName } from "format.js";
import { renderRejectionsCard } from "rejections.js";
import { buildStreamLink, getParameters, setParameters } from "route.js";
import { STATUS_CLASSES, isOutdated, renderConditionBadges, renderVerdictBadge } from "verdict.js";

const PAGE_ROWS = 25;
const MAX_NOTICES = 4;
const hasVerdict = (row, verdict) => row.verdict_vs_best === verdict && !isOutdated(row);
const GROUPS = {
  all: { label: "All streams", tone: "", matchesRow: () => true },
  trouble: { label: "Need attention", tone: "warn", matchesRow: (row) => row.concerns.length > 0 },
  better: { label: "Better than the best rule", tone: "good", matchesRow: (row) => hasVerdict(row, "better") },
  undecided: { label: "Undecided", tone: "", matchesRow: (row) => hasVerdict(row, "undecided") },
  worse: { label: "Worse than the best rule", tone: "bad", matchesRow: (row) => hasVerdict(row, "worse") },
};

/** The overview. Its filter, search text and page number are in the URL. */
export class Overview {
  #data;
  #heading = h("div.stack");
  #search = h("input", { type: "search", placeholder: "Find a stream or target", "aria-label": "Find a stream" });
  #pager = h("div.pager.small");
  #table = h("div");
  #list = h("section.card", h("div.toolbar", this.#search, this.#pager), this.#table);
  #timeline = h("div");
  #faults = h("div");
  #activity = h("div.stack");
  #footnotes = h("div.muted.small");
  element = h("div.stack", this.#heading, this.#list, this.#timeline, this.#faults, this.#activity, this.#footnotes);

  constructor() {
    addEventListener("resize", () => this.#showTimeline());
    this.#search.addEventListener("input", () => this.#changeSelection({ search: this.#search.value || null, page: null }));
    this.element.addEventListener("click", ({ target }) => {
      const { group, page } = target.closest("button")?.dataset ?? {};
      if (group) this.#changeSelection({ filter: group === "all" ? null : group, page: null });
      if (page) this.#changeSelection({ page: page === "1" ? null : page });
    });
  }

  /** Render `data`, the response of api/overview. */
  showData(data) {
    this.#data = data;
    setParameters({}); // For `getOverviewLink`.
    const { streams, notices, events, faults, rejections, health } = data;
    this.#faults.hidden = !faults.length;
    setChildren(this.#faults, renderFaultsCard(faults, { totalCount: data.fault_count }));
    this.#showTimeline();
    this.#list.hidden = !streams.length;
    if (!streams.length) {
      setChildren(this.#heading, renderEmptyOverview(data));
      setChildren(this.#activity, rejections.length > 0 && renderRejectionsCard(data));
      return;
    }
    const notes = notices.slice(0, MAX_NOTICES).map((text) => h("p.notice", renderInlineCode(text)));
    setChildren(this.#heading, renderHeadline(streams), notes, this.#renderTiles(streams));
    this.#showRows(data);
    setChildren(this.#activity, renderEventsCard(events), renderRejectionsCard(data));
    setChildren(this.#footnotes, health?.notes.map((text) => h("p", text)));
  }

  #showTimeline() {
    if (this.element.isConnected) setChildren(this.#timeline, renderEventTimeline(this.#data.events, this.#data.now, this.element.clientWidth));
  }

  #changeSelection(parameters) {
    setParameters(parameters);
    this.showData(this.#data);
  }

  #renderTiles(streams) {
    return h("div.tiles", Object.entries(GROUPS).map(([name, { label, tone, matchesRow }]) => {
      const size = streams.filter(matchesRow).length;
      const attributes = { "data-group": name, "aria-pressed": name === readSelection().group };
      return h(`button.tile.${size ? tone : ""}`, attributes, h("span", label), h("strong", formatCount(size)));
    }));
  }

  #showRows({ streams, now }) {
    const selection = readSelection();
    if (this.#search.value !== selection.search) this.#search.value = selection.search;
    const terms = selection.search.toLowerCase().split(/\s+/).filter(Boolean);
    const matchesSearch = (row) => terms.every((term) => formatStreamName(row).toLowerCase().includes(term));
    const rows = streams.filter(GROUPS[selection.group].matchesRow).filter(matchesSearch);
    const pages = Math.ceil(rows.length / PAGE_ROWS);
    const page = Math.max(0, Math.min(selection.pageIndex, pages - 1));
    const first = page * PAGE_ROWS;
    const shown = rows.slice(first, first + PAGE_ROWS);
    const renderPageButton = (label, to) => h("button.button", { "data-page": to + 1, disabled: to < 0 || to >= pages ? "" : null }, label);
    setChildren(this.#pager, pages > 1 && [
      h("span.muted", `${formatCount(first + 1)}–${formatCount(first + shown.length)} of ${formatCount(rows.length)}`),
      renderPageButton("Previous", page - 1),
      renderPageButton("Next", page + 1),
    ]);
    setChildren(this.#table, shown.length ? renderTable(shown, now) : h("p.empty.muted", "No stream matches."));
  }
}

/** Return the search text, the filter and the page index that the URL holds. */
function readSelection() {
  const parameters = getParameters();
  const group = parameters.get("filter");
  return {
    search: parameters.get("search") ?? "",
    group: Object.hasOwn(GROUPS, group) ? group : "all",
    pageIndex: (Number.parseInt(parameters.get("page"), 10) || 1) - 1,
  };
}

function renderHeadline(streams) {
  const attentionCount = streams.filter(GROUPS.trouble.matchesRow).length;
  const title = attentionCount
    ? `${formatCount(attentionCount)} of ${formatPlural(streams.length, "stream")} ${attentionCount === 1 ? "needs" : "need"} attention`
    : "No stream needs attention";
  return h("div", h("h1", title),
    h("p.muted", "Each case is predicted before it is learned, and compared with the best simple rule: no-change, the mean, the median, the trend or the season."));
}

function renderEmptyOverview({ notices, health }) {
  if (report || notices.length) return renderEmptyState("Nothing to predict yet", ...notices.map(renderInlineCode));
  if (!health.ready) return renderEmptyState("Not ready yet", "Streams will appear here as soon as the daemon can learn from its sources.");
  const httpUrl = Object.keys(health.http_responses).find((name) => /^https?:\/\//.test(name));
  return renderEmptyState("Waiting for the first message",
    `Streams appear here as their topics do. Sources: ${Object.keys(health.sources).join(", ") || "none"}.`,
    httpUrl
      ? ["A stream appears at its third message. To send one, run ", h("code", `curl ${httpUrl}/kiln -d 21.5`), "."]
      : ["To see what a source is sending, run ", h("code", "streamer probe SOURCE"), "."]);
}

function renderTable(rows, now) {
  return h("table.streams",
    h("thead", h("tr",
      h("th", "Stream and target"),
      h("th", "Against the best rule"),
      h("th", { title: "Recent mean absolute error over that of no-change. Below 1 is better." }, "Error vs no-change"),
      h("th.number.wide-only", "Drifts"),
      h("th.number.wide-only", "Cases"),
      now && h("th.number.wide-only", "Last reading"))),
    h("tbody", rows.map((row) => h("tr",
      h("td", h("a", { href: buildStreamLink(row) }, row.stream, " ", h("span.muted", row.target)), row.horizon_count && renderHorizonNote(row)),
      h("td", h("div.badges", renderVerdictBadge(row.verdict_vs_best, row), renderConditionBadges(row.concerns))),
      h("td", row.target !== null && renderErrorBar(row)),
      h("td.number.wide-only", formatCount(row.drift_events)),
      h("td.number.wide-only", formatCount(row.cases)),
      now && h("td.number.wide-only.muted", row.last_reading && formatAge(now - row.last_reading))))));
}

function renderHorizonNote({ horizon, horizon_count: horizonCount, better_count: betterCount }) {
  return h("p.muted.small", `At horizon ${horizon}. Better at ${formatCount(betterCount)} of ${formatCount(horizonCount)} horizons.`);
}

function renderErrorBar(row) {
  const { relative_mae: relative, verdict } = row;
  const end = Math.min(relative ?? 1, 2) / 2;
  return h(`div.ratio.${isOutdated(row) ? "" : STATUS_CLASSES[verdict]}`, h("span", formatRatio(relative)), renderMeter(Math.min(end, 0.5), Math.abs(end - 0.5)));
}
