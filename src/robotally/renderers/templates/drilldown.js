// The dialog that leads from a mark, a row or a finding to its tasks, episodes and one episode.

const dialog = document.getElementById("drilldown");
const dialogTitle = document.getElementById("drilldown-title");
const dialogContent = document.getElementById("drilldown-content");
const backButton = document.getElementById("drilldown-back");
const dialogHistory = [];

function showCurrentStep() {
  const { title, elements, focusedElement } = dialogHistory.at(-1);
  dialogTitle.textContent = title;
  dialogContent.replaceChildren(...elements);
  backButton.hidden = dialogHistory.length < 2;
  document.getElementById("vg-tooltip-element")?.classList.remove("visible");
  if (!dialog.open) dialog.showModal();
  (focusedElement ?? dialogContent.querySelector("tbody button") ?? dialogTitle).focus();
}

function pushStep(title, caption, ...elements) {
  if (!dialog.open) dialogHistory.length = 0;
  else dialogHistory.at(-1).focusedElement = document.activeElement;
  const captionElement = createElement("p", { className: "caption", hidden: !caption }, caption);
  dialogHistory.push({ title, elements: [captionElement, ...elements] });
  showCurrentStep();
}

function pushTableStep(title, caption, data, options, ...controls) {
  const { toolbar, table } = createPagedTable(data, options);
  toolbar.hidden = false;
  toolbar.querySelector("output").before(...controls);
  pushStep(title, caption, toolbar, createElement("div", { className: "scroll" }, table));
}

// Return the entries of `selection` that narrow the rows of `data`.
function getActiveFilters(data, selection) {
  const keys = data.keys.filter((key) => key.levels.length > 1 && selection[key.name] != null);
  return keys.map((key) => [key.name, selection[key.name]]);
}

function openSelection(section, selection, caption = "") {
  const tasks = pageTables.tasks[section];
  const rows = tasks && selection.task == null ? selectRows(tasks, selection) : [];
  if (!rows.length) return openEpisodes(selection, caption);
  const filters = getActiveFilters(tasks, selection);
  const title = [tasks.title, ...filters.map(([, value]) => value)].join(" · ");
  const onSelect = (row) => openRow(section, tasks, row);
  const hiddenColumns = filters.map(([name]) => name);
  const text = [caption, tasks.caption].filter(Boolean).join("\n");
  pushTableStep(title, text, tasks, { rows, hiddenColumns, onSelect });
}

function openRow(section, data, row) {
  const selection = getRowSelection(data, row);
  if (data !== pageTables.tasks[section]) return openSelection(section, selection);
  openEpisodes(selection, "", data.isDecrease?.[row] ? "ascending" : "descending");
}

function openEpisodes(selection, caption, sortOrder = "descending") {
  const { episodes } = pageTables;
  // Metrics are summarized over successes, so those are the episodes behind a number.
  if (selection.metric && !("outcome" in selection)) selection = { ...selection, outcome: "success" };
  const filters = getActiveFilters(episodes, selection);
  const chips = filters.map(([name, value]) => {
    const removeFilter = () => openEpisodes({ ...selection, [name]: null }, "", sortOrder);
    const chip = createButton(`${value} ×`, removeFilter, "chip");
    chip.ariaLabel = `Remove the filter ${value}`;
    return chip;
  });
  const rows = selectRows(episodes, selection);
  // A column that is the same in all these rows is shown only for a single episode.
  const isConstant = ({ indices }) => rows.every((row) => indices[row] === indices[rows[0]]);
  const hiddenColumns = episodes.columns
    .filter((column) => rows.length > 1 && column.name !== selection.metric && isConstant(column))
    .map((column) => column.name);
  const options = { rows, hiddenColumns, sortColumn: selection.metric, sortOrder };
  // Show the metric next to the episode's id, where it is visible on a phone.
  const isLeading = (column) => column.name === "episode" || column.name === selection.metric;
  const columns = episodes.columns.toSorted((a, b) => isLeading(b) - isLeading(a));
  const data = { ...episodes, columns };
  pushTableStep("Episodes", caption, data, { ...options, onSelect: openEpisode }, ...chips);
}

function openEpisode(row) {
  const { columns, videoLinks } = pageTables.episodes;
  const entries = columns.filter((column) => column.indices[row] < column.firstBlankLevel);
  const list = createElement("dl");
  for (const { name, label, levels, indices } of entries) {
    const text = levels[indices[row]];
    const href = name === "video" && videoLinks[indices[row]];
    const link = href && createElement("a", { href, target: "_blank", rel: "noreferrer" }, text);
    list.append(createElement("dt", {}, label), createElement("dd", {}, link || text));
  }
  const id = columns.find((column) => column.name === "episode");
  pushStep(`Episode ${id.levels[id.indices[row]]}`, "", list);
}

backButton.onclick = () => {
  dialogHistory.pop();
  showCurrentStep();
};
document.getElementById("drilldown-close").onclick = () => dialog.close();
for (const button of document.querySelectorAll("button[data-selection]")) {
  const { section, selection } = button.dataset;
  button.onclick = () => openSelection(section, JSON.parse(selection));
}
