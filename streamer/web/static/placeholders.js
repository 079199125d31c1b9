// Placeholders for a view that has no data.

import { report } from "data.js";
import { renderEmptyState, h } from "dom.js";
import { formatCount, formatStreamName } from "format.js";
import { getOverviewLink } from "route.js";

/** Return the placeholder for the view of `selection`, or for the overview if that is null, while its data has not come. */
export function renderNotLoaded(selection, isDisconnected) {
  const title = selection ? formatStreamName(selection) : "All streams";
  return [selection && renderBackLink(), renderEmptyState(title, isDisconnected ? "This page loads as soon as the daemon answers." : "Loading…")];
}

/** Return the placeholder for `stream`, which the report, or the daemon with `health`, does not have. */
export function renderNotFound({ stream }, health) {
  const name = h("code", stream);
  if (report) {
    const isListed = report.overview.streams.some((row) => row.stream === stream);
    return [renderBackLink(), renderEmptyState("This stream has no page in the report", isListed
      ? `A report has pages for ${formatCount(report.details.length)} streams at most, those that need attention first.`
      : ["The file made no case for ", name, "."])];
  }
  return [renderBackLink(), health.ready
    ? renderEmptyState("This stream is not live", ["The daemon has no stream ", name, ". It has not sent enough readings yet, or it has been silent for long enough to leave memory."])
    : renderEmptyState("This stream is not available yet", ["The daemon is not ready, and has no stream ", name, " so far. This page keeps trying."])];
}

function renderBackLink() {
  return h("div", h("a.small", { href: getOverviewLink() }, "← All streams"));
}
