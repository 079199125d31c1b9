// Restores the scroll position after Back, Forward and a reload. The browser cannot: it tries before the data has come.

const STORAGE_KEY = "streamer-scroll";
const MAX_POSITIONS = 50;

history.scrollRestoration = "manual";

const positions = new Map(JSON.parse(sessionStorage.getItem(STORAGE_KEY)));
let shownKey = null;

/** Record the scroll position of the view that is shown. Call it before that view is replaced. */
export function saveScrollPosition() {
  if (shownKey === null) return;
  positions.delete(shownKey);
  positions.set(shownKey, scrollY);
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify([...positions].slice(-MAX_POSITIONS)));
  shownKey = null;
}

/** Scroll to where the view `key` was left. Unless `isResumable`, a link opens that view at its top. */
export function restoreScrollPosition(key, isResumable) {
  const isRevisit = isResumable || history.state?.isVisited;
  history.replaceState({ ...history.state, isVisited: true }, "");
  scrollTo(0, (isRevisit && positions.get(key)) || 0);
  shownKey = key;
}

addEventListener("pagehide", saveScrollPosition);
