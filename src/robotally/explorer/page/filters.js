// The filter buttons, and the dialog that edits the filter of one column.

import { createElement, formatValue, getElement, setMessage } from "./dom.js";
import { buildUrl, fetchJson, getParameters, navigate, showError } from "./state.js";

const OPERATORS = ["is", "min", "max"];
const QUICK_FILTERS = ["policy", "suite", "task", "condition", "outcome", "failure_mode", "detected:failure_mode"];
const GROUP_HEADINGS = { field: "Labels and fields", metric: "Metrics", event: "Events" };

const dialog = getElement("filter-dialog");
const form = dialog.querySelector("form");

export const isFiltered = ({ name }) => OPERATORS.some((operator) => getParameters().has(`${operator}.${name}`));

export function fillColumnSelect(select, placeholder, columns) {
  const groups = Object.entries(Object.groupBy(columns, (column) => column.group));
  select.replaceChildren(
    new Option(placeholder, ""),
    ...groups.map(([group, members]) =>
      createElement("optgroup", { label: GROUP_HEADINGS[group] }, ...members.map((c) => new Option(c.heading, c.name))),
    ),
  );
}

export function showFilters(columns) {
  const shown = columns.filter((column) => isFiltered(column) || (column.varies && QUICK_FILTERS.includes(column.name)));
  const focusedName = document.activeElement.closest("#filters button")?.name;
  const buttons = shown.map((column) => {
    const attributes = { type: "button", name: column.name, "aria-pressed": isFiltered(column) };
    return createElement("button", { ...attributes, onclick: () => editFilter(column) }, describeFilter(column));
  });
  getElement("filters").replaceChildren(...buttons);
  buttons.find((button) => button.name === focusedName)?.focus();
  const select = getElement("add-filter");
  fillColumnSelect(select, "More filters…", columns);
  select.onchange = () => {
    editFilter(columns.find((column) => column.name === select.value));
    select.value = "";
  };
  const clearLink = getElement("clear-filter");
  clearLink.hidden = !columns.some(isFiltered) && !getParameters().has("search");
  clearLink.href = buildUrl({ pick: getParameters().get("pick") }, new URLSearchParams());
}

function describeFilter({ name, heading }) {
  const [values, min, max] = OPERATORS.map((operator) => getParameters().getAll(`${operator}.${name}`));
  const parts = [...values.map((v) => v || "(blank)"), ...min.map((v) => `≥ ${v}`), ...max.map((v) => `≤ ${v}`)];
  return parts.length ? `${heading}: ${parts.join(", ")}` : `${heading} ▾`;
}

function editFilter(column) {
  const { name, heading, numeric } = column;
  const selected = new Set(numeric ? [] : getParameters().getAll(`is.${name}`));
  const cleared = Object.fromEntries([...OPERATORS.map((operator) => [`${operator}.${name}`, null]), ["page", null]]);
  getElement("filter-heading").textContent = heading;
  getElement("filter-range").hidden = !numeric;
  getElement("filter-choices").hidden = numeric;
  getElement("filter-values").replaceChildren();
  const { min, max, text } = form.elements;
  min.value = getParameters().get(`min.${name}`) ?? (numeric && column.group === "event" ? 1 : "");
  max.value = getParameters().get(`max.${name}`) ?? "";
  text.value = "";
  text.oninput = () => showValues(name, cleared, selected).catch(showError);
  if (!numeric) text.oninput();
  form.onsubmit = (event) => {
    const filter = { [`is.${name}`]: [...selected], [`min.${name}`]: min.value || null, [`max.${name}`]: max.value || null };
    const changes = event.submitter.value === "apply" ? { ...cleared, ...filter } : cleared;
    navigate(() => buildUrl(changes));
  };
  dialog.showModal();
  // A focused search field would cover the values with a phone's keyboard.
  if (!numeric && matchMedia("(pointer: coarse)").matches) text.blur();
}

let latestRequest;
async function showValues(name, cleared, selected) {
  const url = buildUrl({ ...cleared, column: name, text: form.elements.text.value });
  const request = (latestRequest = fetchJson(`values${url}`));
  const { values, total } = await request;
  if (request !== latestRequest) return;
  const counts = new Map(values);
  for (const value of selected) if (!counts.has(value)) counts.set(value, null);
  getElement("filter-values").replaceChildren(
    ...[...counts].map(([value, count]) => {
      const onchange = (event) => (event.target.checked ? selected.add(value) : selected.delete(value));
      const checkbox = createElement("input", { type: "checkbox", checked: selected.has(value) ? "" : null, onchange });
      return createElement("label", {}, checkbox, value || "(blank)", createElement("span", { class: "muted" }, formatValue(count)));
    }),
  );
  const overflow = `These are the ${values.length} most frequent of ${formatValue(total)} values. Type to find another.`;
  setMessage(getElement("filter-overflow"), total > values.length ? overflow : "");
}
