// Tables of history. A table has a sorted `position` and a `count` of cases for each point, and columns of that length.

const MAX_POINTS = 1800;
const BIN_COUNT = 600;
const GAP_FACTOR = 10;

/** Return the index of the first of the sorted `positions` that is at least `position`. */
export function findIndex(positions, position) {
  let [low, high] = [0, positions.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (positions[middle] < position) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Return the index of the point of `table` that is nearest to `position`, or -1 if it is empty. */
export function findNearest({ position: positions }, position) {
  const index = Math.min(findIndex(positions, position), positions.length - 1);
  return index > 0 && position - positions[index - 1] < positions[index] - position ? index - 1 : index;
}

/** Return whether the step to the point `index` of `positions` is much longer than the steps around it. */
export function followsGap(positions, index) {
  const step = positions[index] - positions[index - 1];
  const [first, last] = [Math.max(0, index - 5), Math.min(positions.length - 1, index + 4)];
  const before = (positions[index - 1] - positions[first]) / (index - 1 - first);
  const after = (positions[last] - positions[index]) / (last - index);
  return step > GAP_FACTOR * Math.max(before || 0, after || 0) && last - first > 1;
}

/** Return the part of a report's `table` from `start` to `end`, summarized as the daemon would if it has too many points. */
export function selectPoints(table, { start, end }, fieldNames) {
  const first = Math.max(0, findIndex(table.position, start) - 1);
  const last = Math.min(table.position.length, findIndex(table.position, end) + 1);
  const width = last - first > MAX_POINTS ? 2 ** (Math.ceil(4 * Math.log2((end - start) / BIN_COUNT)) / 4) : 0;
  const bins = [];
  for (let index = first; index < last; index++) {
    const isSameBin = width && index > first && Math.floor(table.position[index] / width) === Math.floor(table.position[index - 1] / width);
    if (isSameBin) bins.at(-1).push(index);
    else bins.push([index]);
  }
  const sumOf = (indices, getTerm) => indices.reduce((sum, index) => sum + getTerm(index), 0);
  const reduce = (values, combine) => bins.map((bin) => {
    const present = bin.filter((index) => values[index] != null);
    return present.length > 1 ? combine(present) : (values[present[0]] ?? null);
  });
  const average = (values) => reduce(values, (present) => sumOf(present, (i) => values[i] * table.count[i]) / sumOf(present, (i) => table.count[i]));
  const findExtreme = (values, select) => reduce(values, (present) => present.reduce((extreme, i) => select(extreme, values[i]), values[present[0]]));
  const reduceReadings = ({ name, value, low, high }) => ({
    name,
    value: average(value),
    low: findExtreme(low?.map((bound, i) => bound ?? value[i]) ?? value, Math.min),
    high: findExtreme(high?.map((bound, i) => bound ?? value[i]) ?? value, Math.max),
  });
  const points = { position: average(table.position), count: bins.map((bin) => sumOf(bin, (i) => table.count[i])) };
  if (table.fields) return { ...points, fields: table.fields.filter(({ name }) => fieldNames.includes(name)).map(reduceReadings) };
  return {
    ...points,
    actual: reduceReadings(table.actual),
    prediction: average(table.prediction),
    lower: findExtreme(table.lower, Math.min),
    upper: findExtreme(table.upper, Math.max),
    error: average(table.error),
    baseline_error: average(table.baseline_error),
    score: findExtreme(table.score, Math.max),
  };
}
