// Route between the list and an episode, and dispatch the keys.

import { getElement, setMessage } from "./dom.js";
import { handleEpisodeKey, hideEpisode, showEpisode } from "./episode.js";
import { showProgress } from "./labels.js";
import { handleListKey, showList } from "./list.js";
import { fetchJson, getParameters, startRouter } from "./state.js";

async function renderPage() {
  const summary = await fetchJson("summary");
  getElement("blind-badge").hidden = !summary.hides_policy;
  showProgress(summary);
  try {
    if (getParameters().has("episode")) await showEpisode(summary);
    else await showList(summary, hideEpisode());
  } catch (error) {
    // The previous episode must not stay open under another episode's URL.
    hideEpisode();
    throw error;
  }
  setMessage(getElement("load-error"), "");
}

getElement("show-keys").onclick = () => getElement("keys-dialog").showModal();

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=range])");
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (isTyping || hasModifier || document.querySelector("dialog[open]")) return;
  const key = event.key.toLowerCase();
  const handleKey = getElement("episode").hidden ? handleListKey : handleEpisodeKey;
  if (key === "?") getElement("keys-dialog").showModal();
  else if (handleKey(key, event)) event.preventDefault();
});

startRouter(renderPage);
