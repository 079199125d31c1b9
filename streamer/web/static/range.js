// The range that a stream's charts show, and its parameters in the URL.

import { formatCount } from "format.js";

export const NO_RANGE = { from: null, to: null, last: null };

const DEFAULT_CASES = 200;
const EVENT_CASES = 100;
const MIN_CASES = 4;
const UNITS = { s: 1, m: 60, h: 3600, d: 86400, y: 365 * 86400 };
const TIME_PRESETS = [["1m", "1 min"], ["10m", "10 min"], ["1h", "1 h"], ["6h", "6 h"], ["24h", "24 h"], ["7d", "7 d"], ["30d", "30 d"], ["1y", "1 y"]];
const CASE_PRESETS = [100, 1000, 10_000, 100_000, 1_000_000].map((count) => [String(count), formatCount(count)]);
const MAX_PRESETS = 5;
// Later than any time that a feed can give in seconds, and within the range of a Date.
const MAX_POSITION = 1e11;

/** Return the `start` and `end` that the URL's `parameters` select in `history`. `event` is the selected one, and forecasts reach `lead` ahead. */
export function resolveRange(parameters, history, { event, lead, defaultsToAll }) {
  const { first, latest, interval } = history;
  const [start, end] = ["from", "to"].map((name) => parsePosition(parameters.get(name)));
  if (start < end) return { start, end };
  const last = parameters.get("last") ?? (event || !defaultsToAll ? null : "all");
  if (last === null && event) return surroundEvent(event, history, lead);
  const addForecasts = (from, to) => {
    const span = Math.max(to - from, MIN_CASES * interval);
    return { start: to - span, end: Math.max(to, latest + Math.min(lead, span)) + span / 80 };
  };
  if (last === "all") return { ...addForecasts(first, history.last), last };
  const span = parseSpan(last);
  if (span > 0) return { ...addForecasts(latest - span, latest), last };
  return { ...addForecasts(Math.max(first, latest - Math.max(DEFAULT_CASES * interval, 2 * lead)), latest), last: "latest" };
}

/** Return the value of `last` and the label of each range button that suits `history`. */
export function listPresets({ axis, first, last, interval }) {
  const usable = (axis === "time" ? TIME_PRESETS : CASE_PRESETS).filter(([value]) => parseSpan(value) >= 1.5 * MIN_CASES * interval);
  const covering = usable.findIndex(([value]) => parseSpan(value) >= last - first);
  const presets = covering < 0 ? usable : usable.slice(0, Math.max(covering + (axis === "time"), axis === "time" ? 3 : 0));
  // With too many, the least common ones go first.
  for (const dropped of ["6h", "1m", "1y"]) {
    const index = presets.findIndex(([value]) => value === dropped);
    if (presets.length > MAX_PRESETS && index >= 0) presets.splice(index, 1);
  }
  return [["latest", "Latest"], ...presets, ["all", "All"]];
}

/** Return the range from `start` to `end`, moved and resized as needed to show some of `history` and its forecasts up to `lead`. */
export function constrainRange({ start, end }, history, lead) {
  const [first, last] = [history.first, history.last + lead];
  const minSpan = Math.min(MIN_CASES * history.interval, history.axis === "time" ? 1 : Infinity);
  const span = Math.min(Math.max(end - start, minSpan), Math.max(2 * (last - first), 10 * minSpan));
  const middle = Math.min(Math.max((start + end) / 2, first), last);
  return { start: middle - span / 2, end: middle + span / 2 };
}

/** Return the parameters of the URL for the range from `start` to `end`. */
export function buildRangeParameters({ start, end }) {
  const digits = Math.min(Math.max(Math.ceil(3 - Math.log10(end - start)), 0), 6);
  return { from: Number(start.toFixed(digits)), to: Number(end.toFixed(digits)), last: null };
}

/** Return the position in `text`: a case, Unix seconds, milliseconds as Grafana gives them, or an ISO 8601 time. NaN if it has none. */
export function parsePosition(text) {
  const number = text ? Number(text) : NaN;
  const position = Number.isNaN(number) ? Date.parse(text) / 1000 : number > MAX_POSITION ? number / 1000 : number;
  return Math.abs(position) <= MAX_POSITION ? position : NaN;
}

function parseSpan(text) {
  const [, count, unit] = /^(\d{1,10})([smhdy]?)$/.exec(text) ?? [];
  return Math.min(count * (UNITS[unit] ?? 1), MAX_POSITION);
}

function surroundEvent({ position, start, interval }, history, lead) {
  const margin = EVENT_CASES * ((history.axis === "time" && interval) || history.interval);
  const before = Math.max(margin, 1.5 * (position - (start ?? position)));
  const isRecent = position <= history.latest;
  const end = isRecent ? Math.min(position + Math.max(margin, before / 3), history.latest + Math.min(lead, margin) + margin / 20) : position + margin;
  return { start: position - before, end };
}
