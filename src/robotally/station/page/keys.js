// Keyboard shortcuts. A foot pedal is a keyboard with one to three keys.

import { accessStorage, getElement } from "./dom.js";
import { FAILURE_MODE_KEYS, POINT_KEYS } from "./result.js";

const FIXED_ACTIONS = {
  arrowdown: "less",
  backspace: "undo",
  enter: "next",
  g: "detected",
  ...Object.fromEntries(POINT_KEYS.map((key, index) => [key, `points ${index}`])),
  ...Object.fromEntries(FAILURE_MODE_KEYS.map((key, index) => [key, `modes ${index}`])),
};
const KEY_LABELS = { " ": "Space", arrowup: "↑", arrowdown: "↓" };
const PRESS_FEEDBACK_MS = 120;
const keyByAction = {
  main: " ", drop: "d", assist: "a", undo: "u", finish: "f", safety: "s", more: "arrowup", mode: "m",
  ...accessStorage((storage) => JSON.parse(storage.getItem("robotally keys")), null),
};
let actionToBind = null;

// Whether the operator is navigating with Tab. It outlasts the focus, which a button loses when it
// becomes disabled.
let isNavigating = false;

// `getButtonForAction(action)` returns the button of `action` on the current screen, if any.
// `onMainKey()` is called for each press of the main button's keys, even while it is disabled.
export function listenForKeys(getButtonForAction, onMainKey) {
  addEventListener("keydown", (event) => {
    const key = event.key?.toLowerCase();
    if (key === "tab") isNavigating = true;
    if (event.ctrlKey || event.metaKey || event.altKey || key === "tab") return;
    if (actionToBind && getElement("keys").open && key !== "escape") {
      event.preventDefault();
      return bindKey(actionToBind, key);
    }
    if (document.querySelector("dialog[open]") || event.target.matches("input")) return;
    if (key === "escape") return clearFocus();
    // Space and Enter activate the focused button natively, and are then no shortcuts.
    if ([" ", "enter"].includes(key) && (isNavigating || event.target.matches("button"))) {
      if (event.repeat) event.preventDefault();
      return;
    }
    const action = Object.keys(keyByAction).find((name) => keyByAction[name] === key) ?? FIXED_ACTIONS[key];
    const button = getButtonForAction(action);
    if (action) event.preventDefault();
    // Ignore auto-repeat: a held pedal is one press.
    if (event.repeat) return;
    if (["main", "next"].includes(action)) onMainKey();
    if (!button || button.disabled) return;
    clearFocus();
    button.click();
    button.classList.add("pressed");
    setTimeout(() => button.classList.remove("pressed"), PRESS_FEEDBACK_MS);
  });
  // A pointer leaves no button focused, so that the pedal keeps working afterwards.
  addEventListener("click", (event) => event.detail > 0 && !event.target.matches("input, select") && clearFocus(), true);
}

// Returns Space and Enter to the main button.
export function clearFocus() {
  isNavigating = false;
  document.activeElement?.blur();
}

function bindKey(action, key) {
  for (const other of Object.keys(keyByAction)) if (keyByAction[other] === key) keyByAction[other] = keyByAction[action];
  keyByAction[action] = key;
  accessStorage((storage) => storage.setItem("robotally keys", JSON.stringify(keyByAction)));
  document.activeElement.blur();
  selectAction(null);
}

function selectAction(action) {
  actionToBind = action;
  for (const hint of document.querySelectorAll("kbd[data-key]")) {
    const key = keyByAction[hint.dataset.key];
    const name = KEY_LABELS[key] ?? key[0].toUpperCase() + key.slice(1);
    hint.textContent = hint.dataset.key === action ? "Press it now" : name;
  }
  for (const button of getElement("bindings").children) {
    button.classList.toggle("listening", button.dataset.action === action);
  }
}

for (const button of getElement("bindings").children) button.onclick = () => selectAction(button.dataset.action);
getElement("open-keys").onclick = () => getElement("keys").showModal();
getElement("keys").onclose = () => selectAction(null);
selectAction(null);
