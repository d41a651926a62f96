// The episode list. The server filters, sorts and pages it.

import { createElement, formatCount, formatValue, getElement } from "./dom.js";
import { fillColumnSelect, isFiltered, showFilters } from "./filters.js";
import { buildUrl, fetchJson, getParameters, navigate } from "./state.js";

const SEARCH_DELAY_MS = 150;

const search = getElement("search");
const table = getElement("episodes");

const changeList = (changes, options) => navigate(() => buildUrl({ page: null, ...changes }), options);
const isDescending = () => getParameters().get("order") === "descending";

// `previousId` is the episode that was open, whose row gets the focus.
export async function showList(summary, previousId) {
  const parameters = getParameters();
  const page = await fetchJson(`episodes${location.search}`);
  document.title = "Episodes · robotally";
  getElement("list").hidden = false;
  if (document.activeElement !== search) search.value = parameters.get("search") ?? "";
  getElement("picking").hidden = !parameters.has("pick");
  getElement("picking").querySelector("a").href = buildUrl({ pick: null, episode: parameters.get("pick") });
  showFilters(summary.columns);
  fillColumnSelect(getElement("sort"), "Sort by…", summary.columns);
  getElement("sort").value = parameters.get("sort") ?? "";
  getElement("reverse").textContent = isDescending() ? "Descending" : "Ascending";
  showCounts(summary, page);
  showTable(summary.columns, page.rows, new Map(Object.entries(page.short_tasks)));
  showPager(page);
  showDiagnostics(summary.diagnostics);
  table.querySelector(`a[data-id="${previousId}"]`)?.focus();
}

export function handleListKey(key) {
  const links = [...table.querySelectorAll("a")];
  const index = links.indexOf(document.activeElement);
  if (key === "/") search.focus();
  else if (key === "j") links[index + 1]?.focus();
  else if (key === "k") links[index - 1]?.focus();
  else return false;
  return true;
}

function showCounts(summary, { episode_count: count, success_count: successes, outcome_count: outcomes }) {
  const total = formatCount(summary.episode_count, "episode");
  const details = [
    outcomes && `${formatValue(successes)} of ${formatValue(outcomes)} succeeded`,
    count > outcomes && `${formatValue(count - outcomes)} without an outcome`,
  ];
  getElement("counts").replaceChildren(
    count === summary.episode_count ? `${total} ` : `${formatValue(count)} of ${total} `,
    createElement("span", { class: "muted" }, details.filter(Boolean).join(", ")),
  );
}

function showTable(allColumns, rows, shortTasks) {
  const parameters = getParameters();
  const isRequested = (column) => isFiltered(column) || column.name === parameters.get("sort");
  const [idColumn, ...others] = allColumns;
  const columns = others.filter((c) => isRequested(c) || (c.primary && c.varies) || c.name === "outcome");
  const focusedName = document.activeElement.closest("#episodes th button")?.name;
  table.tHead.replaceChildren(createElement("tr", {}, ...[idColumn, ...columns].map(createHeading)));
  [...table.tHead.querySelectorAll("button")].find((button) => button.name === focusedName)?.focus();
  table.tBodies[0].replaceChildren(
    ...rows.map((row) => {
      const picked = parameters.get("pick");
      const href = buildUrl(picked ? { pick: null, episode: picked, compare: row._id } : { episode: row._id });
      const link = createElement("a", { href, "data-id": row._id }, String(row[idColumn.name]));
      const cells = columns.map((column) => {
        const isSecondary = column.group === "metric" && column.name !== "duration_s" && !isRequested(column);
        const text = formatValue(row[column.name]);
        const attributes = {
          class: `${column.numeric ? "number" : ""} ${isSecondary ? "secondary" : ""}`,
          title: column.numeric ? null : text,
          "data-heading": column.heading,
          "data-outcome": column.name === "outcome" ? text : null,
        };
        return createElement("td", attributes, (column.name === "task" && shortTasks.get(text)) || text || null);
      });
      const onclick = (event) => void (event.target !== link && link.click());
      return createElement("tr", { onclick }, createElement("td", {}, link), ...cells);
    }),
  );
}

function createHeading({ name, heading, numeric }, index) {
  const isSorted = getParameters().get("sort") === name;
  const nextIsDescending = isSorted ? !isDescending() : numeric;
  const onclick = () => changeList({ sort: name, order: nextIsDescending ? "descending" : null });
  const direction = isDescending() ? "descending" : "ascending";
  return createElement(
    "th",
    { scope: "col", class: numeric && index ? "number" : null, "aria-sort": isSorted ? direction : null },
    createElement("button", { type: "button", name, onclick }, heading),
  );
}

function showPager({ page, page_count: pageCount }) {
  getElement("page").textContent = `Page ${page} of ${formatValue(pageCount)}`;
  getElement("page").parentElement.hidden = pageCount === 1;
  for (const [id, target] of [["previous-page", page - 1], ["next-page", page + 1]]) {
    getElement(id).disabled = target < 1 || target > pageCount;
    getElement(id).onclick = () => {
      changeList({ page: target });
      scrollTo(0, 0);
    };
  }
}

function showDiagnostics(messages) {
  const details = getElement("diagnostics");
  details.hidden = !messages.length;
  details.querySelector("summary").textContent = `${formatCount(messages.length, "note")} on the data`;
  details.querySelector("ul").replaceChildren(...messages.map((message) => createElement("li", {}, message)));
}

let searchTimer;
search.oninput = () => {
  clearTimeout(searchTimer);
  const text = search.value || null;
  searchTimer = setTimeout(() => changeList({ search: text }, { replace: true }), SEARCH_DELAY_MS);
};
search.onkeydown = (event) => void (event.key === "Enter" && search.blur());
getElement("sort").onchange = ({ target }) => changeList({ sort: target.value || null });
getElement("reverse").onclick = () => changeList({ order: isDescending() ? null : "descending" });
