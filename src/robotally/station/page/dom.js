// DOM and formatting helpers. Text is inserted only through textContent, so it is never markup.

export const getElement = (id) => document.getElementById(id);

export const cloneTemplate = (id) => getElement(id).content.cloneNode(true);

export const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

export function setText(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

// Shows the element with `text`, or hides it if `text` is falsy.
export function setMessage(element, text) {
  setText(element, text || "");
  element.hidden = !text;
}

// Rebuilds the children only when `rows` changes: replacing a button during a press loses the click.
const renderedRows = new WeakMap();
export function setRows(element, rows, buildRow) {
  const key = JSON.stringify(rows);
  if (renderedRows.get(element) !== key) element.replaceChildren(...rows.map(buildRow));
  renderedRows.set(element, key);
}

export function formatDuration(seconds) {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

export function formatCount(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

// Returns `operation(localStorage)`, or `fallback` if storage is disabled or full.
export function accessStorage(operation, fallback) {
  try {
    return operation(localStorage);
  } catch {
    return fallback;
  }
}
