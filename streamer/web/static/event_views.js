// Events on the page: their links, their list, their marks on a chart, and the timeline across streams.

import { formatPosition, formatRange } from "axes.js";
import { h, renderCard } from "dom.js";
import { buildFrame, drawPositionAxis } from "drawing.js";
import { describeEvent, explainEvent, getEventLabel, isFault } from "events.js";
import { formatCount, formatStreamName, formatTimestamp } from "format.js";
import { parsePosition } from "range.js";
import { buildStreamLink } from "route.js";

const VISIBLE_EVENTS = 8;
const MAX_LANES = 10;
const MARK_PIXELS = 18;
const CARD_PADDING = 42;
const MIN_TIMELINE_WIDTH = 200;

/** Return the link to the data around `event`. `page` is the stream page that shows it, if there is one. */
function buildEventLink(event, page) {
  const { stream, target, field, time, number, detail } = event;
  const horizon = detail?.horizon ?? (page?.horizons?.length > 1 ? page.horizon : null);
  const position = page?.history?.axis === "case" || time == null ? (number ?? event.case) : time;
  return buildStreamLink({ stream, target: page?.target ?? target, horizon }, { event: position, field: isFault(event) || event.kind === "recovered" ? field : null });
}

/** Return those of `events` that have a `position` on `axis`, with that of their `start` and their `tone`. */
export function locateEvents(events, axis) {
  return events.map((event) => {
    const { start_time: startTime, start_case: startCase, record_count: recordCount = 1 } = event.detail;
    const number = event.number ?? event.case;
    const [position, start] = axis === "time" ? [event.time, startTime] : [number, number - (startCase == null ? recordCount - 1 : event.case - startCase)];
    return { ...event, position, start: start ?? position, tone: getTone(event) };
  }).filter(({ position }) => position != null);
}

/** Return the one of the located `events` that the URL's `parameters` select. If it is no longer kept, it has only a position. */
export function findSelectedEvent(events, parameters) {
  const position = parsePosition(parameters.get("event"));
  if (Number.isNaN(position)) return null;
  const field = parameters.get("field");
  // A link from the overview has only the case, and one from a condition has the time at which it began.
  const onField = (key) => events.filter((event) => event[key] === position && event.field === field).toSorted((a, b) => isFault(b) - isFault(a));
  return ["position", "case", "start"].flatMap(onField)[0] ?? events.find((event) => event.position === position) ?? { position };
}

/** Return the notice that describes the selected `event` on the page of `stream`. */
export function renderSelectedEvent(stream, event) {
  const horizon = stream.horizons?.length > 1 ? stream.horizon : null;
  return h(`div.notice.selected-event.${event.tone}`,
    h("p", h("strong", `${describeEvent(event)}. `), h("span.number", `${formatPosition(stream.history.axis, event.position)}. `), explainEvent(event)),
    h("a", { href: buildStreamLink({ ...stream, horizon }), "aria-label": "Close the event", title: "Close the event" }, "×"));
}

/** Return a strip with a link for each of `marks` on the page of `stream`, placed by `frame`. */
export function renderEventMarks(stream, marks, frame) {
  return h("div.marks", { style: `margin-left: ${frame.gutter}px` }, renderMarks(marks, frame, stream));
}

/** Return a card that lists `events`, latest first. `page` is the stream page that shows them; without one, each names its stream. */
export function renderEventsCard(events, page) {
  // Across streams, events arrive out of order after a backfill.
  const isTimed = !page && events.every(({ time }) => time != null);
  const items = (isTimed ? events.toSorted((a, b) => a.time - b.time) : events).toReversed().map((event, index) => {
    const number = event.number ?? event.case;
    const explanation = explainEvent(event);
    const href = buildEventLink(event, page);
    return h("li.event",
      h("span", h(`span.badge.${getTone(event)}`, getEventLabel(event)), " ",
        h("a", { href, "data-key": `${href} ${event.kind}` }, !page && [h("strong", formatStreamName(event)), " · "], describeEvent(event))),
      h("span.muted.number", event.time != null ? formatTimestamp(event.time) : number != null && `case ${formatCount(number)}`),
      explanation !== "" && index < VISIBLE_EVENTS && h("p.muted.small", explanation));
  });
  const earlier = items.splice(VISIBLE_EVENTS);
  return renderCard("Events", items.length ? "The latest first. Each opens on the data around it." : "Nothing has happened yet.",
    h("ul.list", items),
    earlier.length > 0 && h("details.earlier", h("summary", `${formatCount(earlier.length)} earlier`), h("ul.list", earlier)));
}

/** Return a card with a lane for each stream that has recent faults among `events`, or null if none has. It is `width` pixels wide. */
export function renderEventTimeline(events, now, width) {
  const axis = events.some(({ time }) => time != null) ? "time" : "case";
  const located = locateEvents(events, axis).filter((event) => isFault(event) || event.kind === "recovered");
  const lanes = [...Map.groupBy(located.toSorted((a, b) => b.position - a.position), ({ stream }) => stream)];
  if (!lanes.length || width < MIN_TIMELINE_WIDTH) return null;
  const positions = lanes.slice(0, MAX_LANES).flatMap(([, marks]) => marks.map(({ position }) => position));
  const [first, last] = [Math.min(...positions), Math.max(...positions)];
  // A feed whose times are far from the clock's, such as a recording, would leave its events in one corner.
  const end = axis === "time" && now > last && now - last < Math.max(last - first, 86400) ? now : last;
  const margin = Math.max((end - first) / 40, axis === "time" ? 10 : 2);
  const range = { start: first - margin, end: end + margin };
  const innerWidth = width - (width < 820 ? 30 : CARD_PADDING);
  const frame = buildFrame(axis, range, innerWidth, Math.round(Math.min(220, innerWidth * 0.3)));
  const hidden = lanes.length > MAX_LANES ? ` The ${MAX_LANES} streams with the latest events, of ${formatCount(lanes.length)}.` : "";
  return renderCard("Recent events", `${formatRange(axis, range)}.${hidden}`,
    lanes.slice(0, MAX_LANES).map(([stream, marks]) => h("div.lane",
      h("a", { href: buildEventLink(marks[0]), style: `width: ${frame.gutter}px`, title: stream }, stream),
      h("div.marks", renderMarks(marks, frame)))),
    drawPositionAxis(frame));
}

function getTone(event) {
  if (isFault(event)) return "warn";
  return { better: "good", worse: "bad" }[event.detail.verdict] ?? (event.kind === "recovered" ? "good" : "");
}

/** Marks that would overlap become one, which opens the selected event among them, or else the first lasting fault. */
function renderMarks(marks, { toX }, page) {
  const clusters = [];
  const selectMark = (cluster) => cluster.find(({ isSelected }) => isSelected) ?? cluster.find((mark) => isFault(mark) && mark.kind !== "anomaly") ?? cluster.find(isFault) ?? cluster[0];
  for (const mark of marks.toSorted((a, b) => a.position - b.position)) {
    if (clusters.length && toX(mark.position) - toX(selectMark(clusters.at(-1)).position) < MARK_PIXELS) clusters.at(-1).push(mark);
    else clusters.push([mark]);
  }
  return clusters.map((cluster) => {
    const mark = selectMark(cluster);
    const time = formatPosition(mark.position === mark.time ? "time" : "case", mark.position);
    const title = `${describeEvent(mark)}, ${time}${cluster.length > 1 ? `, and ${formatCount(cluster.length - 1)} more` : ""}`;
    const classes = [mark.tone, isFault(mark) ? "fault" : "", mark.isSelected ? "selected" : "", cluster.length > 1 ? "several" : ""];
    // The list of events offers the same links to the keyboard.
    return h(`a.mark.${classes.join(".")}`, { href: buildEventLink(mark, page), title, "aria-label": title, tabindex: -1, style: `left: ${toX(mark.position)}px` });
  });
}
