// The scripts of a page are concatenated into one module, in the order that page.html lists them.

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createButton(text, onclick, className = "") {
  return createElement("button", { type: "button", onclick, className }, text);
}
