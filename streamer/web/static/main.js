// The page's entry point: routes to a view and polls for its data.

import { loadOverview, loadStream, report } from "data.js";
import { focusLink, getFocusedLinkKey, setChildren, h } from "dom.js";
import { formatStreamName } from "format.js";
import { Overview } from "overview.js";
import { renderNotFound, renderNotLoaded } from "placeholders.js";
import { OVERVIEW, buildStreamLink, getSelectedStream } from "route.js";
import { restoreScrollPosition, saveScrollPosition } from "scrolling.js";
import { StreamPage } from "stream.js";
import { createThemeButton } from "theme.js";

const REFRESH_MS = 1000;
// The polling delay grows with the response time, to limit the load on a large daemon.
const BACKOFF_FACTOR = 20;
const MAX_DELAY_MS = 10_000;
// After a navigation, the old view stays this long at most, so that a quick response causes no flicker.
const LOADING_DELAY_MS = 250;
const HEALTH_TIMEOUT_MS = 10_000;
const MAX_CACHED_STREAMS = 20;

const product = document.title;
const overview = new Overview();
const streamPage = new StreamPage();
const placeholder = h("div.stack");
const status = h("span");
const problems = h("div.stack", { role: "status" });
const content = h("div");
// The latest response by view key, least recently loaded first. It is shown while the daemon does not answer.
const responses = new Map();
let shown = { key: null, hasData: false };
let overviewFocus = null;
let isDisconnected = false;
let latestRequest = 0;
let timer;

const getViewKey = (selection) => (selection ? buildStreamLink(selection) : OVERVIEW);

async function refreshView() {
  clearTimeout(timer);
  const request = ++latestRequest;
  const selection = getSelectedStream();
  const key = getViewKey(selection);
  const started = performance.now();
  if (key !== shown.key) timer = setTimeout(showView, LOADING_DELAY_MS);
  const response = await loadView(selection).catch(() => null);
  if (request !== latestRequest) return;
  clearTimeout(timer);
  const delay = Math.min(BACKOFF_FACTOR * (performance.now() - started), MAX_DELAY_MS);
  if (!report && !document.hidden) timer = setTimeout(refreshView, response ? Math.max(REFRESH_MS, delay) : REFRESH_MS);
  isDisconnected = !response;
  if (response) cacheResponse(key, response);
  if (response || key !== shown.key || !shown.hasData) await showView();
  else showStatus(selection, responses.get(key));
}

/** Return the `data` of the view of `selection`, which is null for an unknown stream, and the daemon's `health`. */
async function loadView(selection) {
  let data = await (selection ? loadStream(selection) : loadOverview());
  // A link from an alert or a bookmark may name a target or horizon that the stream has no model for.
  if (!data && selection?.horizon != null) data = await loadStream({ ...selection, horizon: null });
  if (!data && selection?.target != null) data = await loadStream({ ...selection, target: null, horizon: null });
  if (!data && !selection) throw new Error("The server has no api/overview.");
  return { data, health: data?.health ?? (report ? null : await loadHealth()) };
}

async function loadHealth() {
  const response = await fetch("readyz", { signal: AbortSignal.timeout(HEALTH_TIMEOUT_MS) });
  const [state, ...lines] = (await response.text()).trim().split("\n");
  if (!["ready", "not ready"].includes(state)) throw new Error(`readyz answered ${response.status}`);
  return { ready: response.ok, problems: lines };
}

function cacheResponse(key, response) {
  responses.delete(key);
  responses.set(key, response);
  const streamKeys = [...responses.keys()].filter((other) => other !== OVERVIEW);
  if (streamKeys.length > MAX_CACHED_STREAMS) responses.delete(streamKeys[0]);
}

/** Show the view that the URL selects, from its latest response. */
async function showView() {
  const selection = getSelectedStream();
  const key = getViewKey(selection);
  const response = responses.get(key);
  const previous = shown;
  shown = { key, hasData: Boolean(response?.data) };
  const isEntering = key !== previous.key || shown.hasData !== previous.hasData;
  if (isEntering) saveScrollPosition();
  if (isEntering && previous.key === OVERVIEW) overviewFocus = getFocusedLinkKey();
  document.title = selection ? `${formatStreamName(selection)} · ${product}` : product;
  showStatus(selection, response);
  const view = shown.hasData && (selection ? streamPage : overview);
  const element = view ? view.element : placeholder;
  if (content.firstChild !== element) content.replaceChildren(element);
  if (!view) return setChildren(placeholder, response ? renderNotFound(selection, response.health) : renderNotLoaded(selection, isDisconnected));
  const drawing = view.showData(response.data);
  if (isEntering) restoreScrollPosition(key, !selection);
  if (isEntering && !selection) focusLink(element, overviewFocus);
  await drawing;
}

function showStatus(selection, response) {
  const { data, health } = response ?? {};
  const setStatus = (tone, label, sentences = []) => {
    const isOtherTarget = selection?.target && data && data.target !== selection.target;
    setChildren(status, h(`span.status.${tone}`, label));
    setChildren(problems,
      sentences.map((text) => h(`p.notice.${tone}`, text)),
      isOtherTarget && data.target !== null && h("p.notice", `This stream has no model for “${selection.target}”, so this is the page of “${data.target}”.`));
  };
  content.classList.toggle("stale", isDisconnected && Boolean(data));
  if (report) setStatus("", "Report");
  else if (isDisconnected) setStatus("bad", "Disconnected", [`The daemon is not answering${data ? ", so these figures are old" : ""}. This page keeps trying.`]);
  else if (!health) setStatus("", "Connecting");
  else if (!health.ready) setStatus("warn", "Not ready", health.problems);
  else setStatus("good", "Live");
}

const logo = h("img", { src: document.querySelector("link[rel=icon]").href, alt: "" });
document.body.append(
  h("header", h("div.bar",
    h("a.brand", { href: OVERVIEW }, logo, "Streamer"),
    status,
    !report && h("a.small.wide-only", { href: "metrics" }, "Metrics"),
    createThemeButton(showView))),
  h("main.stack", problems, content));

addEventListener("hashchange", () => {
  // The search, the filter or the range has changed, which needs no response.
  if (getViewKey(getSelectedStream()) === shown.key) showView();
  refreshView();
});
document.addEventListener("visibilitychange", refreshView);
if (report?.details.length === 1 && !location.hash) location.replace(buildStreamLink(report.details[0]));
refreshView();
