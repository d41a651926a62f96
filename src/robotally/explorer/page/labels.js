// The label form. It shows a value as saved only after the server has acknowledged it.

import { createElement, formatValue, getElement } from "./dom.js";
import { enqueueAction, fetchJson, showError } from "./state.js";

const form = getElement("labels");
const inputs = [...form.querySelectorAll("input")];
const buttons = [...form.querySelectorAll("button")];
const editedInputs = new Set();
let episode = null;
let showChange;
let unsavedCount = 0;

export function showProgress({ labelled_count: count, label_file: file }) {
  const progress = getElement("progress");
  progress.textContent = count ? `${formatValue(count)} labelled` : "";
  if (file) progress.title = `Labels are saved in ${file}`;
}

// `onChange` is called after each saved label. A null `newEpisode` disables saving.
export function showLabels(newEpisode, onChange) {
  [episode, showChange] = [newEpisode, onChange];
  getElement("save-status").textContent = "";
  if (episode) showValues();
}

export function handleLabelKey(key) {
  const control = [...buttons, ...inputs].find((element) => element.dataset.key === key);
  if (inputs.includes(control)) {
    control.focus();
    control.select();
  } else control?.click();
  return Boolean(control);
}

function showValues() {
  for (const button of buttons) button.ariaPressed = String(button.value === episode.labels.outcome);
  for (const input of inputs) {
    if (editedInputs.has(input)) continue;
    input.value = episode.labels[input.name] ?? "";
    input.placeholder = episode.values[input.name] ?? "";
    input.ariaInvalid = "false";
    if (input === document.activeElement) input.select();
  }
}

function saveLabels(changes) {
  unsavedCount += 1;
  enqueueAction(async () => {
    try {
      if (!episode) throw new Error("No episode is open.");
      getElement("save-status").textContent = "Saving…";
      const body = JSON.stringify({ instance: episode.instance, ...changes });
      const request = { method: "POST", headers: { "Content-Type": "application/json" }, body };
      Object.assign(episode, await fetchJson(`episodes/${episode.id}/labels`, request));
      getElement("save-status").textContent = "Saved";
      showProgress(episode);
      showValues();
      showChange();
    } catch (error) {
      reportUnsaved(changes, error.message);
    } finally {
      unsavedCount -= 1;
    }
  });
}

// The alert outlasts navigation, because the next key may already have left the episode.
function reportUnsaved(changes, cause) {
  const alert = getElement("save-error");
  const name = episode ? ` of episode ${episode.values.episode ?? episode.id}` : "";
  const [[field, value]] = Object.entries(changes);
  if (alert.hidden) {
    const onclick = () => void (alert.hidden = true);
    alert.replaceChildren(createElement("button", { type: "button", onclick }, "Dismiss"));
  }
  alert.lastChild.before(`Not saved: ${field} “${value ?? ""}”${name}. ${cause} `);
  alert.hidden = false;
  getElement("save-status").textContent = "Not saved";
}

function commitInput(input) {
  if (!editedInputs.delete(input)) return;
  const text = input.value.trim() || null;
  const value = text && input.name === "score" ? Number(text.replace(",", ".")) : text;
  const isInvalid = input.name === "score" && !(value >= 0 && value <= 1);
  input.ariaInvalid = String(isInvalid);
  if (isInvalid) enqueueAction(() => reportUnsaved({ score: text }, "A score is a number from 0 to 1."));
  else saveLabels({ [input.name]: value });
}

async function suggestFailureModes() {
  const { values } = await fetchJson("values?column=failure_mode");
  getElement("failure-modes").replaceChildren(...values.filter(([mode]) => mode).map(([mode]) => new Option(mode)));
}

for (const button of buttons) button.onclick = () => saveLabels({ outcome: button.value || null });
for (const input of inputs) {
  input.oninput = () => editedInputs.add(input);
  input.onblur = () => commitInput(input);
  input.onkeydown = (event) => {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape" && editedInputs.delete(input)) showValues();
    input.blur();
  };
}
form.elements.failure_mode.onfocus = () => suggestFailureModes().catch(showError);
addEventListener("beforeunload", (event) => {
  if (unsavedCount || editedInputs.size) event.preventDefault();
});
