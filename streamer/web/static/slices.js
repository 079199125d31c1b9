// The champion's scores for each value of each --slice field.

import { renderCard, h } from "dom.js";
import { formatCount, formatPlural, formatRatio } from "format.js";
import { formatBias, formatError } from "leaderboard.js";
import { renderConditionBadges } from "verdict.js";

/** Return a card for each field in `slices`. `labels` are the target's classes, if it has any. */
export function renderSliceCards({ slices = [], labels }) {
  const renderRow = (slice) => h("tr",
    h("td", h("div.badges", slice.value ?? h("span.muted", "(missing)"), renderConditionBadges(slice.faults),
      slice.drifts > 0 && h("span.badge", formatPlural(slice.drifts, "drift")))),
    h("td.number.wide-only", formatShare(slice.share)),
    h("td.number", formatError(slice.mae, labels)),
    h("td.number.wide-only", formatError(slice.recent_mae, labels)),
    !labels && h("td.number", formatBias(slice)),
    h("td.number.wide-only", formatRatio(slice.relative_mae)),
    h("td.number.wide-only", formatCount(slice.scored)));
  return [...Map.groupBy(slices, (slice) => slice.field)].map(([field, rows]) =>
    renderCard(`Slices by ${field}`, describeFaults(rows),
      h("div", { style: "max-height: 352px; padding-right: 6px; overflow-y: auto", tabindex: 0, role: "region", "aria-label": `Slices by ${field}` },
        h("table",
          h("thead", h("tr", h("th", "Value"), h("th.number.wide-only", "Share"), h("th.number", labels ? "Wrong" : "MAE"),
            h("th.number.wide-only", "Recent"), !labels && h("th.number", "Bias"),
            h("th.number.wide-only", "Over no-change"), h("th.number.wide-only", "Cases"))),
          h("tbody", rows.map(renderRow))))));
}

function formatShare(share) {
  return share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

function describeFaults(rows) {
  const faulty = rows.filter((slice) => slice.faults.length).map((slice) => slice.value ?? "(missing)");
  const result = faulty.length ? `At fault: ${faulty.join(", ")}.` : "No slice is at fault.";
  return `${result} ${formatPlural(rows.length, "value")}, with faults and the largest errors first.`;
}
