// The list of rejected input: each reason with its remedy, and each topic and field with its count and time.

import { renderCard, h, renderInlineCode } from "dom.js";
import { formatAge, formatCount, formatLabel, formatPlural, formatTimestamp } from "format.js";

const VISIBLE_LOCATIONS = 3;

/** Return a card that lists the `rejections` of the overview or of `stream`. With `now`, times are shown as ages. */
export function renderRejectionsCard({ rejections, now, stream }) {
  const items = rejections.map(({ reason, label, count, remedy, locations, unlisted_count: unlistedCount }) => {
    const rows = locations.map((location) => renderLocation(location, now));
    const otherRows = rows.splice(rows.length > VISIBLE_LOCATIONS + 1 ? VISIBLE_LOCATIONS : rows.length);
    return h("li",
      h("span", h("strong", label), label !== formatLabel(reason) && [" ", h("code", reason)]),
      h("span.number", formatCount(count)),
      h("p", renderInlineCode(remedy)),
      h("div.locations.muted",
        rows,
        otherRows.length > 0 && h("details", h("summary", `${formatCount(otherRows.length)} more`), otherRows),
        unlistedCount > 0 && h("p", `${formatPlural(unlistedCount, "earlier rejection")} no longer listed.`)));
  });
  const emptyCaption = stream == null ? "Nothing has been rejected." : "No recent rejection concerns this page.";
  return renderCard("Rejected input", items.length ? "Counted and skipped. The latest first." : emptyCaption, h("ul.list", items));
}

function renderLocation({ topic, stream, field, count, time }, now) {
  const timestamp = time == null ? null : formatTimestamp(time);
  return h("div.location",
    h("span", stream ?? topic, field != null && ` · ${field}`),
    h("span.number", `${formatCount(count)}×`),
    timestamp && h("span.number", { title: `Last rejected at ${timestamp}` }, now ? formatAge(now - time) : timestamp));
}
