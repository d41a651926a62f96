// Tables that hold all their rows, and show one page of those that match a search.
// `renderers/page_tables.py` defines the data: a column's levels are in sort order.

const MIN_ROWS_FOR_SEARCH = 9;
const tablesElement = document.getElementById("tables");
const PAGE_SIZE = Number(tablesElement.dataset.pageSize);

async function decodeTables(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return JSON.parse(await new Response(stream).text());
}

const pageTables = await decodeTables(tablesElement.textContent);
const colorByPolicy = new Map(pageTables.colors);

function getRowSelection(data, row) {
  return Object.fromEntries(data.keys.map((key) => [key.name, key.levels[key.indices[row]]]));
}

// Return the rows whose keys match `selection`. A null, or a key that `data` lacks, matches all.
function selectRows(data, selection) {
  const conditions = data.keys
    .filter((key) => selection[key.name] != null)
    .map((key) => [key.indices, key.levels.indexOf(selection[key.name])]);
  const rows = Array.from({ length: data.rowCount }, (_, row) => row);
  return rows.filter((row) => conditions.every(([indices, level]) => indices[row] === level));
}

function searchRows(data, rows, query) {
  for (const word of query.toLowerCase().split(/\s+/).filter(Boolean)) {
    const matches = data.columns.map((column) =>
      column.levels.map((text, i) => `${text} ${column.asides?.[i] ?? ""}`.toLowerCase().includes(word)),
    );
    rows = rows.filter((row) => data.columns.some((column, i) => matches[i][column.indices[row]]));
  }
  return rows;
}

function sortRows(rows, { indices, firstBlankLevel }, order) {
  const sign = order === "ascending" ? 1 : -1;
  // A blank goes last in either direction.
  const isBlank = (row) => indices[row] >= firstBlankLevel;
  return rows.toSorted((a, b) => isBlank(a) - isBlank(b) || sign * (indices[a] - indices[b]));
}

function createCell(column, row, onSelect) {
  const level = column.indices[row];
  const text = column.levels[level];
  const cell = createElement("td", { className: column.isText ? "text" : "" });
  if (["policy", "name"].includes(column.name) && colorByPolicy.has(text)) {
    cell.append(createElement("i", { style: `color:${colorByPolicy.get(text)}` }));
  }
  // The button is for the keyboard; its click bubbles to the row.
  cell.append(onSelect ? createButton(text, null, "link") : text);
  if (column.asides?.[level]) cell.append(" ", createElement("small", {}, column.asides[level]));
  return cell;
}

// Options: `rows` to show, `hiddenColumns` by name, `sortColumn` by name with its `sortOrder`, and
// `onSelect(row)`. Returns the toolbar, the table and a function that draws the table.
function createPagedTable(data, options = {}) {
  const { rows = selectRows(data, {}), hiddenColumns = [], onSelect } = options;
  const columns = data.columns.filter((column) => !hiddenColumns.includes(column.name));
  const linkColumn =
    ["episode", "task"].map((name) => columns.find((c) => c.name === name)).find(Boolean) ??
    columns.find((column) => column.isText) ??
    columns[0];
  let sortColumn = columns.find((column) => column.name === options.sortColumn);
  let sortOrder = options.sortOrder;
  let firstRow = 0;

  const search = createElement("input", { type: "search", placeholder: "Filter rows" });
  search.ariaLabel = `Filter ${data.title}`;
  const status = createElement("output");
  const previous = createButton("Previous", () => drawPage(firstRow - PAGE_SIZE));
  const next = createButton("Next", () => drawPage(firstRow + PAGE_SIZE));
  const pager = createElement("span", { className: "pager" }, previous, next);
  const toolbar = createElement("div", { className: "filter" }, search, status, pager);
  toolbar.hidden = rows.length < MIN_ROWS_FOR_SEARCH;

  const headings = columns.map((column) => {
    const [initialOrder, reverseOrder] = column.isText
      ? ["ascending", "descending"]
      : ["descending", "ascending"];
    const toggleSort = () => {
      sortOrder = sortColumn === column && sortOrder === initialOrder ? reverseOrder : initialOrder;
      sortColumn = column;
      drawPage(0);
    };
    const className = column.isText ? "text" : "";
    return createElement("th", { scope: "col", className }, createButton(column.label, toggleSort));
  });
  const body = createElement("tbody");
  const head = createElement("thead", {}, createElement("tr", {}, ...headings));

  function createRow(row) {
    const cells = columns.map((column) => createCell(column, row, column === linkColumn && onSelect));
    const properties = onSelect ? { className: "selectable", onclick: () => onSelect(row) } : {};
    return createElement("tr", properties, ...cells);
  }

  function drawPage(start = firstRow, size = PAGE_SIZE) {
    firstRow = start;
    let matches = searchRows(data, rows, search.value);
    if (sortColumn) matches = sortRows(matches, sortColumn, sortOrder);
    const page = matches.slice(start, start + size);
    body.replaceChildren(...page.map(createRow));
    headings.forEach((heading, i) => (heading.ariaSort = columns[i] === sortColumn ? sortOrder : null));
    const [first, last, total] = [start + 1, start + page.length, matches.length].map((count) =>
      count.toLocaleString("en-US"),
    );
    const scope = search.value ? ` that match “${search.value}”` : "";
    status.value = matches.length ? `Rows ${first}–${last} of ${total}${scope}` : `No rows${scope}`;
    pager.hidden = matches.length <= size;
    previous.disabled = start === 0;
    next.disabled = start + size >= matches.length;
  }

  search.oninput = () => drawPage(0);
  drawPage();
  return { toolbar, table: createElement("table", {}, head, body), drawPage };
}

const MAX_PRINTED_ROWS = 5000;
for (const details of document.querySelectorAll("details.table")) {
  const section = details.closest("[data-section]").dataset.section;
  const data = pageTables.views[section][details.dataset.index];
  const isSelectable = pageTables.episodes && data.keys.length > 0;
  const onSelect = isSelectable && ((row) => openRow(section, data, row));
  const { toolbar, table, drawPage } = createPagedTable(data, { onSelect });
  details.querySelector("table").replaceWith(table);
  table.parentNode.before(toolbar);
  addEventListener("beforeprint", () => details.open && drawPage(0, MAX_PRINTED_ROWS));
  addEventListener("afterprint", () => drawPage(0));
}
