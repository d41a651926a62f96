// The page's state is its URL. Actions run in sequence, so that a key acts on the episode that
// the keys before it have opened, however fast they are typed.

import { getElement, setMessage } from "./dom.js";

let queue = Promise.resolve();
let pendingCount = 0;
let renderPage;

export const getParameters = () => new URLSearchParams(location.search);

// Returns the current URL with `changes`: a value, an array of values, or null to remove a name.
export function buildUrl(changes, parameters = getParameters()) {
  for (const [name, values] of Object.entries(changes)) {
    parameters.delete(name);
    for (const value of [values ?? []].flat()) parameters.append(name, value);
  }
  return `?${parameters}`;
}

export async function fetchJson(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("The explorer's server does not respond.");
  });
  const body = await response.json().catch(() => null);
  if (!response.ok) throw new Error(body?.error ?? `The request failed with status ${response.status}.`);
  return body;
}

export const showError = (error) => setMessage(getElement("load-error"), error.message);

export function enqueueAction(action) {
  pendingCount += 1;
  document.body.ariaBusy = "true";
  queue = queue.then(action).catch(showError).finally(() => {
    pendingCount -= 1;
    document.body.ariaBusy = String(pendingCount > 0);
  });
}

// `getUrl` runs after the earlier actions. It may return null, to stay on the page.
export function navigate(getUrl, { replace = false } = {}) {
  enqueueAction(() => {
    const url = getUrl();
    if (url === null) return undefined;
    history[replace ? "replaceState" : "pushState"](null, "", url);
    return renderPage();
  });
}

export function startRouter(render) {
  renderPage = render;
  addEventListener("popstate", () => {
    document.activeElement.blur(); // saves an edited field to the episode that is still shown
    enqueueAction(render);
  });
  addEventListener("click", (event) => {
    const url = event.target.closest("a[href]")?.href;
    if (!url || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigate(() => url);
  });
  enqueueAction(render);
}
