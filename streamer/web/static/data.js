// Loads data from the daemon that served the page, or from the JSON embedded in a report.

import { selectPoints } from "points.js";
import { buildStreamQuery } from "route.js";

const TIMEOUT_MS = 10_000;
const embedded = document.getElementById("report");
const decodedTables = new Map();

export const report = embedded && JSON.parse(embedded.textContent);

/** Return the data of the overview. */
export async function loadOverview() {
  return report ? report.overview : fetchJson("api/overview");
}

/** Return the detail of `stream`, `target` and `horizon`, or null if there is none. */
export async function loadStream({ stream, target, horizon }) {
  if (!report) return fetchJson(`api/stream?${buildStreamQuery({ stream, target, horizon })}`);
  const matchesModel = (detail) => detail.target === null || ((target ?? detail.target) === detail.target && (horizon ?? `${detail.horizon}`) === `${detail.horizon}`);
  return report.details.find((detail) => detail.stream === stream && matchesModel(detail)) ?? null;
}

/** Return the `model` and `inputs` tables of the page `detail` from `start` to `end`, with the input `fields`. */
export async function loadHistory(detail, { start, end, fields }) {
  if (!report) {
    const fieldQuery = fields.map((field) => `&${new URLSearchParams({ field })}`).join("");
    return fetchJson(`api/history?${buildStreamQuery(detail, { from: start, to: end })}${fieldQuery}`);
  }
  const select = async (index) => (index == null ? null : selectPoints(await decodeTable(index), { start, end }, fields));
  return { model: await select(detail.tables.model), inputs: await select(detail.tables.inputs) };
}

/** A report's tables are gzipped JSON in Base64, and are decoded when first shown. */
function decodeTable(index) {
  if (!decodedTables.has(index)) {
    const bytes = Uint8Array.from(atob(report.tables[index]), (character) => character.charCodeAt(0));
    decodedTables.set(index, new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json());
  }
  return decodedTables.get(index);
}

async function fetchJson(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(`${path} answered ${response.status}`);
  return response.json();
}
