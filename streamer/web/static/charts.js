// Charts that Plotly draws. The library is large, so it loads when first needed.

import { setChildren, h } from "dom.js";
import { formatCount, formatTimestamp } from "format.js";
import { getColor } from "theme.js";

let plotly = window.Plotly; // A report embeds the library.

function loadPlotly() {
  plotly ??= new Promise((resolve, reject) => {
    const script = h("script", { src: "static/plotly.min.js" });
    script.onload = () => resolve(window.Plotly);
    script.onerror = () => {
      plotly = null;
      reject(new Error("The chart library did not load."));
    };
    document.head.append(script);
  });
  return plotly;
}

/** A card with the heading `title`, a caption, a legend and a plot. */
export class Chart {
  #caption = h("p.caption");
  #key = h("ul.key");
  #plot = h("div.chart");
  #onSelect;

  /** `onSelect` is called with the x value of a point that the user clicks. */
  constructor(title, onSelect) {
    this.#onSelect = onSelect;
    this.element = h("section.card", h("h2", title), this.#caption, this.#key, this.#plot);
  }

  /** Draw a Plotly figure from `traces`, `xaxis`, `yaxis` and `shapes`, below `caption` and the legend `key`. */
  async drawFigure({ caption, key, traces, xaxis, yaxis, shapes = [] }) {
    setChildren(this.#caption, caption);
    setChildren(this.#key, key);
    const axis = { gridcolor: getColor("line"), zeroline: false, automargin: true, fixedrange: true };
    const layout = {
      margin: { l: 8, r: 8, t: 10, b: 8 },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { family: getComputedStyle(this.#plot).fontFamily, size: 12, color: getColor("muted") },
      showlegend: false,
      hovermode: "x unified",
      hoverlabel: { bgcolor: getColor("card"), bordercolor: getColor("line"), font: { color: getColor("ink") } },
      xaxis: { ...axis, showgrid: false, ...xaxis },
      yaxis: { ...axis, ticklabelstandoff: 6, ...yaxis },
      shapes,
    };
    await (await loadPlotly()).react(this.#plot, traces, layout, { displayModeBar: false, responsive: true });
    this.#plot.removeAllListeners("plotly_click");
    if (this.#onSelect) this.#plot.on("plotly_click", ({ points }) => this.#onSelect(points[0].x));
  }
}

/** Return the figure of each predictor's mean `errors` by block, with a line at each drift. The axis is time if the blocks have one. */
export function buildErrorFigure({ errors: blocks, drift_at: driftCases, events, labels, recipe }) {
  const { errors, size } = dropPartialBlock(blocks);
  const driftTimes = events.filter(({ kind, time }) => kind === "drift" && time != null).map(({ time }) => time);
  // Plotly has no time zones, so it gets local times as text.
  const hasTimes = errors.time?.at(-1) - errors.time?.[0] >= 2 * errors.case.length;
  const [x, drifts] = hasTimes ? [errors.time.map(formatTimestamp), driftTimes.map(formatTimestamp)] : [errors.case, driftCases];
  const onlyNetwork = recipe.model === "classic" && !recipe.judge;
  const series = [
    [recipe.judge ? "Your model" : "Model", "accent", errors.model, { width: 2.5 }],
    !onlyNetwork && [recipe.judge ? "Built-in network" : "Network alone", "accent", errors.network, { width: 1, dash: "dot" }],
    ["No-change", "ink", errors.no_change, { width: 1.5 }],
    [labels ? "Commonest class" : "Running mean", "violet", errors.mean, { width: 1.5 }],
  ].filter(Boolean);
  // One large baseline error, or one spike, would flatten the other lines on a linear scale.
  const values = series.flatMap(([, , y]) => y).filter((value) => value != null);
  const decades = Math.log10(Math.max(...values) / Math.min(...values));
  const log = !labels && decades > 1 && Number.isFinite(decades);
  const mark = { type: "line", yref: "paper", y0: 0, y1: 1, line: { color: getColor("warn"), width: 1.5, dash: "dash" } };
  return {
    caption: `${labels ? "Share of wrong labels in" : "Mean absolute error of"} each ${size > 1 ? `${formatCount(size)} cases` : "case"}${log ? ", on a log scale" : ""}. Lower is better.`,
    key: [
      series.map(([name, tone, , { dash }]) => renderLegendEntry(name, tone, dash && "dotted")),
      drifts.length > 0 && renderLegendEntry("Drift", "warn", "dashed"),
    ],
    traces: series.map(([name, tone, y, style]) => buildLineTrace(name, tone, x, y, style)).reverse(),
    shapes: drifts.map((position) => ({ ...mark, x0: position, x1: position })),
    xaxis: hasTimes ? { type: "date", nticks: 5, tickangle: 0 } : buildCaseAxis(x),
    yaxis: log
      ? { type: "log", dtick: decades < 3 ? "D2" : Math.ceil(decades / 6), tickformat: ",~g", hoverformat: ".4~r" }
      : { type: "linear", rangemode: "tozero", ...(labels ? { tickformat: ".1~%" } : { hoverformat: ".4~r" }) },
  };
}

/** Drop the last of `blocks` if it is under half full, because its mean is noisy. */
function dropPartialBlock(blocks) {
  const ends = blocks.case;
  const size = ends.length > 2 ? ends.at(-2) - ends.at(-3) : 1;
  const blockCount = ends.length - (ends.at(-1) - ends.at(-2) < size / 2 ? 1 : 0);
  const errors = Object.fromEntries(Object.entries(blocks).map(([name, values]) => [name, values?.slice(0, blockCount)]));
  return { errors, size };
}

/** Return an x axis of case numbers. If `cases` spans a short range, ticks are at integers only. */
export function buildCaseAxis(cases) {
  const dtick = cases?.at(-1) - cases?.[0] < 10 ? 1 : undefined;
  return { type: "linear", dtick, tickformat: ",.0f", title: { text: "Case", font: { size: 12 }, standoff: 6 } };
}

/** Return a trace `name` through `x` and `y`, in the theme color `tone`, with the Plotly line `style`. */
export function buildLineTrace(name, tone, x, y, style) {
  return { name, x, y, mode: x.length > 1 ? "lines" : "markers", line: { color: getColor(tone), width: 2, ...style } };
}

/** Return a legend entry `name` for a line in the theme color `tone`, with the CSS border style `dash`. */
export function renderLegendEntry(name, tone, dash) {
  return h("li", h("i.stroke", { style: `--tone: var(--${tone}); --dash: ${dash || "solid"}` }), name);
}

/** Truncate and escape `label`: Plotly parses some HTML, and class names come from the feed. */
export function escapeLabel(label) {
  const short = label.length > 24 ? `${label.slice(0, 23)}…` : label;
  return short.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
