// Draw the timeline and the traces of one or two episodes, and move their cursor.

import { createElement, createNotice, formatName, formatValue, getElement, setColor } from "./dom.js";
import { formatTime, getDuration, getTime, seekTo } from "./player.js";
import { PADDING, buildPathSpec, buildSignalSpec, buildTimelineSpec } from "./specs.js";
import { showError } from "./state.js";

const TIME_CHARTS = [
  { name: "speed", heading: "Speed", signal: "ee", isRate: true },
  { name: "joint_speed", heading: "Joint speed", signal: "joints", isRate: true },
  { name: "z", heading: "Height", signal: "ee" },
  { name: "gripper", heading: "Gripper", signal: "gripper" },
];
const EMBED_OPTIONS = { actions: false, ast: true, defaultStyle: false, tooltip: false, logLevel: 1, renderer: "svg", mode: "vega-lite" };

const container = getElement("charts");
const libraries = import("./vega.js");
let content = null;
let views = [];
let readouts = [];
let drawnWidth = 0;
let drawCount = 0;

// `newContent` has `series` (episode, color and rows of each episode), `band`, `hasClock` and `summary`.
export function showCharts(newContent) {
  content = newContent;
  redrawCharts();
}

export function redrawCharts() {
  drawCharts().catch(showError);
}

export function moveChartCursor(time) {
  for (const view of views) view.signal("cursor", time).runAsync();
  for (const { element, rows, name } of readouts) {
    element.textContent = formatValue(rows.findLast((row) => row.time_s <= time)?.[name]);
  }
}

async function drawCharts() {
  const drawIndex = ++drawCount;
  container.ariaBusy = "true";
  await libraries;
  if (drawIndex !== drawCount) return;
  const drawn = { views: [], readouts: [], elements: [] };
  drawnWidth = container.clientWidth;
  const theme = readTheme();
  for (const { figure, spec, bandRows } of content ? listCharts(drawn, theme) : []) {
    const view = await embedChart(figure, spec, bandRows, theme);
    drawn.views.push(view);
    await new Promise((resolve) => setTimeout(resolve)); // lets a key press interrupt the drawing
    if (drawIndex !== drawCount) return drawn.views.forEach((unused) => unused.finalize());
  }
  for (const view of views) view.finalize();
  ({ views, readouts } = drawn);
  container.replaceChildren(...drawn.elements);
  moveChartCursor(getTime());
  container.ariaBusy = "false";
}

function* listCharts(drawn, theme) {
  const { series, band, hasClock, summary } = content;
  const appendUnit = (heading, signal, isRate) => {
    const denominator = isRate ? (hasClock ? "/s" : "/step") : "";
    return summary.units[signal] ? `${heading} (${summary.units[signal]}${denominator})` : heading;
  };
  const [duration, width] = [getDuration(), getPlotWidth()];
  const addFigure = (heading, isSeekable, ...captions) => {
    const chart = createElement("div", { class: isSeekable ? "chart seekable" : "chart" });
    if (isSeekable) chart.onpointerdown = chart.onpointermove = seekToPointer;
    const caption = createElement("figcaption", {}, createElement("b", {}, heading), ...captions);
    drawn.elements.push(createElement("figure", {}, caption, chart));
    return chart;
  };
  for (const item of series) {
    const { events, phases, trace, trace_error: error } = item.episode;
    if (events.length || phases.length) {
      const figure = addFigure(phases.length ? "Phases and events" : "Events", true);
      figure.after(createElement("div", { class: "toolbar events" }, ...events.map(createEventButton)));
      yield { figure, spec: buildTimelineSpec(item, duration, width, theme) };
    }
    if (!trace) drawn.elements.push(createNotice(error ?? "This episode has no trajectory."));
  }
  const selectSeries = (name) => series.filter(({ rows }) => rows.some((row) => row[name] != null));
  for (const { name, heading, signal, isRate } of TIME_CHARTS) {
    const recorded = selectSeries(name);
    if (!recorded.length || (name === "joint_speed" && selectSeries("speed").length)) continue;
    const own = recorded.map(({ rows, color }) => ({ rows, name, element: setColor(createElement("span"), color) }));
    drawn.readouts.push(...own);
    const figure = addFigure(appendUnit(heading, signal, isRate), true, ...own.map(({ element }) => element));
    yield { figure, spec: buildSignalSpec(name, recorded, duration, theme), bandRows: band?.signals[name] };
  }
  if (selectSeries("x").length) {
    const spec = buildPathSpec(selectSeries("x"), band?.paths ?? [], width, theme);
    yield { figure: addFigure(appendUnit("Path from above", "ee"), false), spec };
  }
  const [{ episode }] = series;
  if (episode.trace && episode.grasp_notice) drawn.elements.push(createNotice(episode.grasp_notice));
}

async function embedChart(element, spec, bandRows, theme) {
  const config = structuredClone(content.summary.vega_config);
  Object.assign(config.axis, { gridColor: theme.rule, labelColor: theme.muted });
  const layout = { width: getPlotWidth(), padding: PADDING, autosize: "none", background: "transparent" };
  const data = { datasets: { band: bandRows ?? [] }, params: [{ name: "cursor", value: 0 }] };
  return (await vegaEmbed(element, { ...spec, ...layout, ...data, config }, EMBED_OPTIONS)).view;
}

const getPlotWidth = () => drawnWidth - PADDING.left - PADDING.right;

function createEventButton({ kind, time_s: time, origin }) {
  const attributes = { type: "button", title: origin, onclick: () => seekTo(time) };
  return createElement("button", attributes, `${formatName(kind)} `, createElement("span", { class: "muted" }, formatTime(time)));
}

function seekToPointer(event) {
  if (!event.buttons) return;
  const offset = event.clientX - event.currentTarget.getBoundingClientRect().left - PADDING.left;
  seekTo((offset / getPlotWidth()) * getDuration());
}

// A custom property holds light-dark() unresolved, so each is read as an element's color.
function readTheme() {
  const resolveColor = (name) => getComputedStyle(setColor(container, `var(--${name})`)).color;
  return Object.fromEntries(["muted", "rule", "paper", "ink"].map((name) => [name, resolveColor(name)]));
}

new ResizeObserver(() => content && container.clientWidth !== drawnWidth && redrawCharts()).observe(container);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawCharts);
