// Ticks and labels of axes. A position is a Unix time, shown in the browser's zone, or a case number.

import { formatCount, formatTimestamp } from "format.js";

const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const MONTH = 30.44 * DAY;
const TIME_STEPS = [
  ...[0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30],
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14].map((count) => count * DAY),
  ...[1, 2, 3, 6].map((count) => count * MONTH),
];
const PIXELS_PER_TICK = 76;
const dayFormat = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const monthFormat = new Intl.DateTimeFormat("en", { month: "short" });

/** Return the ticks, as `{ position, label, isMajor }`, from `start` to `end` of `axis`, which is `width` pixels long. */
export function listPositionTicks(axis, { start, end }, width) {
  const minStep = (end - start) / Math.max(2, width / PIXELS_PER_TICK);
  if (axis !== "time") {
    return listMultiples(start, end, Math.max(1, roundStep(minStep))).map((position) => ({ position, label: formatCount(position) }));
  }
  const step = TIME_STEPS.find((length) => length >= minStep) ?? 12 * MONTH * Math.max(1, roundStep(minStep / (12 * MONTH)));
  return listTimes(start, end, step).map((position) => ({ position, ...labelTime(position, step) }));
}

/** Return about `count` round values from `low` to `high`, as `{ value, label }`. */
export function listValueTicks(low, high, count) {
  const step = roundStep((high - low) / (count + 0.5));
  const magnitude = Math.max(Math.abs(low), Math.abs(high));
  const digits = Math.min(Math.max(Math.floor(Math.log10(magnitude)) - Math.floor(Math.log10(step)) + 1, 1), 15);
  const notation = magnitude >= 1e15 || magnitude < 1e-4 ? "scientific" : magnitude >= 1e5 && digits <= 4 ? "compact" : "standard";
  const format = new Intl.NumberFormat("en", { notation, maximumSignificantDigits: digits });
  return listMultiples(low, high, step).map((value) => ({ value, label: format.format(value || 0) }));
}

/** Format `position` on `axis`. A time gets milliseconds if `resolution` is under a second. */
export function formatPosition(axis, position, resolution = 1) {
  if (axis !== "time") return `case ${formatCount(position)}`;
  return formatTimestamp(position) + (resolution < 1 ? formatFraction(position, 3) : "");
}

/** Format the range from `start` to `end` of `axis`, with the time zone. */
export function formatRange(axis, { start, end }) {
  if (axis !== "time") return `Cases ${formatCount(Math.max(0, start))} to ${formatCount(end)}`;
  const length = end - start > 20 * DAY ? 10 : end - start > 20 * MINUTE ? 16 : 19;
  const [from, to] = [start, end].map((time) => formatTimestamp(time).slice(0, length));
  return `${from} to ${from.slice(0, 10) === to.slice(0, 10) ? to.slice(11) : to}, ${getTimeZone()}`;
}

/** Return the name of the browser's time zone. */
function getTimeZone() {
  return dayFormat.resolvedOptions().timeZone.replaceAll("_", " ");
}

/** Return the least of 1, 2 and 5 times a power of ten that is at least `minimum`. */
function roundStep(minimum) {
  const power = 10 ** Math.floor(Math.log10(minimum));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= minimum * (1 - 1e-9));
}

function listMultiples(low, high, step) {
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count > 0 && count < 100 ? count : 0 }, (_, index) => (first + index) * step);
}

/** Steps of an hour and more follow the local calendar, whose days and months differ in length. */
function listTimes(start, end, step) {
  const date = new Date(1000 * start);
  if (step < HOUR) {
    const offset = -60 * date.getTimezoneOffset();
    return listMultiples(start + offset, end + offset, step).map((time) => time - offset);
  }
  const [year, month, day] = [date.getFullYear(), date.getMonth(), date.getDate()];
  const [days, months] = [step / DAY, Math.round(step / MONTH)];
  // Counted from a Monday, so that ticks stay in place while the range moves.
  const dayNumber = Date.UTC(year, month, day) / (1000 * DAY) - 4;
  const getTick = (index) => {
    if (step < DAY) return new Date(year, month, day, (index * step) / HOUR);
    if (step < MONTH) return new Date(year, month, day - (((dayNumber % days) + days) % days) + index * days);
    return new Date(year, month - ((12 * year + month) % months) + index * months, 1);
  };
  const times = Array.from({ length: 80 }, (_, index) => getTick(index) / 1000);
  return [...new Set(times)].filter((time) => time >= start && time <= end);
}

function labelTime(time, step) {
  const date = new Date(Math.round(1000 * time));
  if (step >= MONTH) return date.getMonth() ? { label: monthFormat.format(date) } : { label: String(date.getFullYear()), isMajor: true };
  const clock = date.toLocaleTimeString("sv");
  if (step >= DAY || (step >= MINUTE && clock === "00:00:00")) return { label: dayFormat.format(date), isMajor: step < DAY };
  if (step >= 1) return { label: step >= MINUTE ? clock.slice(0, 5) : clock };
  return { label: clock.slice(3) + formatFraction(time, -Math.floor(Math.log10(step))) };
}

function formatFraction(time, digits) {
  return `.${String(new Date(Math.round(1000 * time)).getMilliseconds()).padStart(3, "0").slice(0, digits)}`;
}
