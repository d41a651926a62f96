// Draw each panel at the width of its element, and redraw it when that width or a choice changes.

const { config, figures } = JSON.parse(document.getElementById("charts").textContent);
// The page has legends of its own, which wrap on a phone.
config.legend.disable = true;
config.background = "transparent";

function unpackRows(columns) {
  const entries = Object.entries(columns);
  return entries[0][1].values.map((_, i) =>
    Object.fromEntries(
      entries.map(([name, { levels, values }]) => [name, levels ? levels[values[i]] : values[i]]),
    ),
  );
}

async function drawChart(chart) {
  const { element, panel, selects } = chart;
  const isSelected = (row) => selects.every(({ name, value }) => (row[name] ?? value) === value);
  const spec = structuredClone(panel.spec);
  if (selects.length) spec.encoding.x.title = selects.at(-1).value;
  chart.width = element.clientWidth;
  const width = Math.max(chart.width, panel.minWidth);
  chart.embedded?.finalize();
  const container = document.createElement("div");
  chart.embedded = await vegaEmbed(
    container,
    {
      ...spec,
      data: { values: unpackRows(panel.columns).filter(isSelected) },
      width,
      params: [{ name: "panelWidth", expr: "width" }],
      autosize: { type: "fit-x", contains: "padding" },
      padding: { left: 1, top: 5, right: 10, bottom: 3 },
      config,
    },
    { actions: false, mode: "vega-lite", renderer: "svg", ast: true },
  );
  container.style.setProperty("--min-width", `${panel.minWidth}px`);
  element.replaceChildren(container);
  enableMarks(element, chart.embedded.view);
}

// Draw one chart at a time and yield to the event loop, so that a long page scrolls meanwhile.
let queue = Promise.resolve();
let pendingCount = 0;
function scheduleDraw(chart) {
  if (chart.isPending) return;
  chart.isPending = true;
  pendingCount += 1;
  document.body.ariaBusy = "true";
  queue = queue.then(async () => {
    chart.isPending = false;
    await drawChart(chart).catch(console.error);
    await new Promise((resolve) => setTimeout(resolve));
    pendingCount -= 1;
    document.body.ariaBusy = String(pendingCount > 0);
  });
}

// Make each mark that has a selection a button, and show the tooltip of any other mark on a tap.
function enableMarks(element, view) {
  const labelledSelections = new Set();
  for (const mark of element.querySelectorAll(".role-mark > [aria-label]")) {
    const selection = mark.__data__?.datum?.selection;
    if (!selection || !pageTables.episodes) continue;
    mark.style.cursor = "pointer";
    // A row of data has several marks, of which one is a tab stop.
    const key = selection + mark.__data__.datum.tip;
    if (labelledSelections.has(key)) continue;
    labelledSelections.add(key);
    mark.setAttribute("role", "button");
    mark.setAttribute("tabindex", "0");
  }
  const activateMark = (event, item) => {
    const { selection, tip } = item?.datum ?? {};
    if (selection && pageTables.episodes) {
      view.tooltip()(null, event, item, null);
      openSelection(element.closest("[data-section]").dataset.section, JSON.parse(selection), tip);
    } else {
      view.tooltip()({ _el: element }, event, item, tip ?? null);
    }
  };
  element.onclick = (event) => activateMark(event, event.target.__data__);
  element.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    activateMark(event, event.target.__data__);
  };
}

document.body.ariaBusy = "false";
for (const element of document.querySelectorAll(".chart")) {
  const selects = [...(element.closest("figure")?.querySelectorAll("select") ?? [])];
  const chart = { element, panel: figures[element.dataset.panels][element.dataset.index], selects };
  // Reserve the height now, so that a link to a later section scrolls to the right offset.
  element.style.minHeight = `${chart.panel.spec.height + 20}px`;
  scheduleDraw(chart);
  for (const select of selects) select.addEventListener("change", () => scheduleDraw(chart));
  new ResizeObserver(() => {
    clearTimeout(chart.resizeTimer);
    chart.resizeTimer = setTimeout(() => {
      if (element.clientWidth !== chart.width) scheduleDraw(chart);
    }, 150);
  }).observe(element);
}
