// DOM and formatting helpers. Strings become text nodes, so they are never markup.

export const getElement = (id) => document.getElementById(id);

// `attributes` whose value is null or undefined are omitted; a function is an event handler.
export function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.filter((child) => child != null));
  return element;
}

// Shows `element` with `text`, or hides it if `text` is empty.
export function setMessage(element, text) {
  element.textContent = text ?? "";
  element.hidden = !text;
}

export const createNotice = (text) => createElement("p", { class: "notice" }, text);

export function setColor(element, color) {
  element.style.color = color;
  return element;
}

const NUMBER_FORMAT = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 3,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});

export const formatValue = (value) =>
  typeof value === "number" ? NUMBER_FORMAT.format(value) : String(value ?? "");

export const formatCount = (count, noun) => `${formatValue(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatName = (name) => name.replaceAll("_", " ");
