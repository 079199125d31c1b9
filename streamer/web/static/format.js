// Formats numbers and times for display. A null value is shown as a dash.

const MISSING = "–";
const integerFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];

/** Format `value` as an integer with thousands separators. */
export const formatCount = (value) => (value == null ? MISSING : integerFormat.format(value));
/** Format `fraction` as a whole percentage. */
export const formatPercent = (fraction) => (fraction == null ? MISSING : `${integerFormat.format(100 * fraction)}%`);
/** Format the count `value` with `noun`, in the plural if needed. */
export const formatPlural = (value, noun) => `${formatCount(value)} ${noun}${value === 1 ? "" : "s"}`;
/** Convert the snake_case `name` to a capitalized label. */
export const formatLabel = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
/** Format the name of `stream`, followed by its `target` if there is one. */
export const formatStreamName = ({ stream, target }) => (target == null ? stream : `${stream} ${target}`);

/** Format `value` with `digits` significant digits. */
export function formatNumber(value, digits = 4) {
  if (value == null) return MISSING;
  const magnitude = Math.abs(value);
  if (magnitude >= 1e9 || (magnitude > 0 && magnitude < 1e-3)) return value.toExponential(digits - 1);
  return magnitude >= 10 ** digits ? integerFormat.format(value) : value.toLocaleString("en", { maximumSignificantDigits: digits });
}

/** Format `value` as a multiple, such as 0.85×. */
export function formatRatio(value) {
  if (value == null) return MISSING;
  return `${value < 10 ? value.toFixed(2) : formatNumber(value, 3)}×`;
}

/** Format an age of `seconds` in the largest unit that fits twice. */
export function formatAge(seconds) {
  if (seconds < 2) return "just now";
  const [unit, length] = UNITS.find(([, length]) => seconds >= 2 * length);
  return `${formatCount(Math.floor(seconds / length))} ${unit} ago`;
}

const DURATION_UNITS = [["week", 604800], ["day", 86400], ["hour", 3600], ["minute", 60]];

/** Format a duration of `seconds` in the largest unit of which it is, within 0.1%, a whole number. */
export function formatDuration(seconds) {
  const isWhole = ([, length]) => Math.abs(seconds - length * Math.round(seconds / length)) < seconds / 1000;
  const [unit, length] = DURATION_UNITS.find(isWhole) ?? ["second", 1];
  const count = formatNumber(seconds / length, 3);
  return count === "1" ? unit : `${count} ${unit}s`;
}

/** Format the Unix time `seconds` in the browser's time zone, as 2027-01-08 14:30:00. */
export function formatTimestamp(seconds) {
  return new Date(1000 * seconds).toLocaleString("sv");
}
