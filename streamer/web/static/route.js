// The URL of each view. It is in the fragment, so that it also works in a report file.

export const OVERVIEW = "#overview";

let overviewLink = OVERVIEW;

/** Return the query string for `stream`, `target` and `horizon`, followed by `parameters`. Null values are omitted. */
export function buildStreamQuery({ stream, target, horizon }, parameters = {}) {
  const entries = Object.entries({ stream, target, horizon, ...parameters });
  return new URLSearchParams(entries.filter(([, value]) => value != null)).toString();
}

/** Return the URL fragment of the page for `selection`, with `parameters`. Without a target it is the stream's first page. */
export function buildStreamLink(selection, parameters) {
  return `#${buildStreamQuery(selection, parameters)}`;
}

/** Return the URL fragment of the overview, with the search, filter and page that it last had. */
export function getOverviewLink() {
  return overviewLink;
}

/** Return the parameters in the URL fragment. */
export function getParameters() {
  return new URLSearchParams(location.hash === OVERVIEW ? "" : location.hash.slice(1));
}

/** Apply `changes` to the parameters in the URL fragment; null removes one. With `push`, Back undoes the change. */
export function setParameters(changes, { push = false } = {}) {
  const parameters = getParameters();
  for (const [name, value] of Object.entries(changes)) {
    if (value == null) parameters.delete(name);
    else parameters.set(name, value);
  }
  const link = parameters.size ? `#${parameters}` : OVERVIEW;
  if (!parameters.has("stream")) overviewLink = link;
  if (link !== (location.hash || OVERVIEW)) history[push ? "pushState" : "replaceState"](history.state, "", link);
}

/** Return the stream, target and horizon in the URL fragment, or null for the overview. */
export function getSelectedStream() {
  const query = getParameters();
  return query.has("stream") ? { stream: query.get("stream"), target: query.get("target"), horizon: query.get("horizon") } : null;
}
