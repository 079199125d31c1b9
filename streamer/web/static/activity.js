// The list of conditions, shown on both views.

import { renderCard, h } from "dom.js";
import { formatCount, formatTimestamp } from "format.js";
import { buildStreamLink } from "route.js";
import { renderConditionBadges } from "verdict.js";

/** Return a card that lists `faults`, the most severe of `totalCount`. Each links to its start, on `page` if that shows them. */
export function renderFaultsCard(faults, { page, totalCount = faults.length }) {
  const items = faults.map(({ stream, kind, field, since }) =>
    h("li.event",
      h("span", renderConditionBadges([kind === "saturation" ? "saturated" : kind]), " ",
        h("a", { href: buildStreamLink(page ?? { stream }, { event: since, field }) }, !page && [h("strong", stream), " · "], field)),
      h("span.muted.number", since != null && `since ${formatTimestamp(since)}`)));
  const caption = totalCount > faults.length ? `The ${faults.length} most severe of ${formatCount(totalCount)}.` : "The most severe first.";
  return renderCard("Conditions that hold", caption, h("ul.list", items));
}
