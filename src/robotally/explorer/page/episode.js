// The page of one episode, or of two side by side. Labels apply to the first.

import { moveChartCursor, redrawCharts, showCharts } from "./charts.js";
import { createElement, formatName, formatValue, getElement, setColor } from "./dom.js";
import { handleLabelKey, showLabels } from "./labels.js";
import { createVideo, moveCursor, resetPlayer, togglePlayback } from "./player.js";
import { buildUrl, fetchJson, getParameters, navigate } from "./state.js";

const BAND_WAIT_MS = 200; // a later band is drawn over the traces when it arrives

let current = null;

export async function showEpisode(summary) {
  const ids = ["episode", "compare"].map((name) => getParameters().get(name)).filter(Boolean);
  const paths = ids.map((id) => `episodes/${encodeURIComponent(id)}`);
  const episodes = await Promise.all(paths.map((path) => fetchJson(`${path}${location.search}`)));
  const series = episodes.map((episode, index) => ({ episode, color: summary.colors[index], rows: unpackRows(episode.trace) }));
  const hasClock = episodes.find((episode) => episode.trace)?.trace.has_clock ?? true;
  const duration = Math.max(...series.map(getEndTime));
  if (!current) scrollTo(0, 0);
  [current] = episodes;
  document.title = `${getTitle(current)} · robotally`;
  getElement("list").hidden = true;
  getElement("episode").hidden = false;
  getElement("charts").replaceChildren();
  showCharts(null);
  resetPlayer(duration, hasClock, { onTime: moveChartCursor, onDuration: redrawCharts });
  getElement("panes").replaceChildren(...series.map((item) => createPane(item, series.length > 1)));
  getElement("label-heading").textContent = series.length > 1 ? "Label the first episode" : "Label";
  showNavigation();
  showComparisons(episodes[1]);
  const showValues = () => showFacts(summary.columns, episodes);
  showValues();
  showLabels(current, showValues);
  showTraces(series, hasClock, summary);
}

// Returns the id of the episode that was open, if any.
export function hideEpisode() {
  const id = current?.id;
  current = null;
  getElement("episode").hidden = true;
  showLabels(null);
  showCharts(null);
  resetPlayer();
  return id;
}

export function handleEpisodeKey(key, event) {
  const isOnControl = event.target.matches("button:focus-visible, select");
  if (key === "j" || key === "k") openNeighbor(key === "j" ? "next" : "previous");
  else if (key === "escape") navigate(getListUrl);
  else if (key === " " && !isOnControl) togglePlayback();
  else if (key === "arrowleft" || key === "arrowright") moveCursor((key === "arrowleft" ? -1 : 1) * (event.shiftKey ? 1 : 0.1));
  else return handleLabelKey(key);
  return true;
}

const getTitle = (episode) => `Episode ${episode.values.episode ?? episode.id}`;
const getListUrl = () => buildUrl({ episode: null, compare: null });
const getTraceEnd = ({ rows }) => rows.at(-1)?.time_s ?? 0;

function getEndTime(item) {
  const { events, phases, values } = item.episode;
  const statedEnd = !item.rows.length && events.length ? values.duration_s : 0;
  return Math.max(getTraceEnd(item), statedEnd ?? 0, events.at(-1)?.time_s ?? 0, phases.at(-1)?.stop_s ?? 0);
}

function openNeighbor(direction) {
  navigate(() => (current?.[direction] == null ? null : buildUrl({ episode: current[direction], compare: null })));
}

function unpackRows(trace) {
  const columns = Object.entries(trace?.samples ?? {});
  return (trace?.samples.time_s ?? []).map((_, index, times) => ({
    ...Object.fromEntries(columns.map(([name, values]) => [name, values[index]])),
    next_time_s: times[index + 1] ?? Number.MAX_VALUE,
  }));
}

async function showTraces(series, hasClock, summary) {
  const [{ episode }] = series;
  const legend = getElement("legend");
  const drawWithBand = (band) => {
    if (current !== episode) return;
    const usable = band?.has_clock === hasClock ? band : null;
    const noun = usable?.are_successes ? "successes" : "episodes";
    const description = usable && `Grey: ${usable.episode_count} baseline ${noun} (median, 10% to 90%).`;
    legend.textContent = band?.error ?? description ?? "";
    showCharts({ series, band: usable, hasClock, summary });
  };
  legend.textContent = "";
  if (!episode.trace) return drawWithBand(null);
  const timer = setTimeout(drawWithBand, BAND_WAIT_MS, null);
  const band = await fetchJson(`episodes/${episode.id}/band`).catch((error) => ({ error: error.message }));
  clearTimeout(timer);
  return drawWithBand(band);
}

function createPane(item, isCompared) {
  const { episode, color } = item;
  const swatch = isCompared ? setColor(createElement("span", { class: "swatch" }), color) : null;
  const labels = ["policy", "condition", "suite", "task"].map((name) => episode.values[name]);
  return createElement(
    "article",
    {},
    createElement("h1", {}, swatch, `${getTitle(episode)} `, createElement("span", { class: "badge" })),
    createElement("p", { class: "muted" }, labels.filter((label) => label && label !== "all").join(" · ")),
    createVideo(episode, getTraceEnd(item)),
  );
}

function showNavigation() {
  getElement("back").href = getListUrl();
  getElement("position").textContent = `${formatValue(current.position)} of ${formatValue(current.list_length)}`;
  for (const direction of ["previous", "next"]) {
    getElement(direction).disabled = current[direction] === null;
    getElement(direction).onclick = () => openNeighbor(direction);
  }
}

function showComparisons(compared) {
  const select = getElement("compare");
  const options = current.related.map(({ _id: id, policy, condition, outcome }) => {
    const difference = policy === current.values.policy ? condition : policy;
    return new Option(`${difference}: ${formatName(outcome)}`, id);
  });
  const heading = current.related[0]?.matched === "start" ? "Same task and start" : "Same task and episode id";
  select.replaceChildren(
    new Option(compared ? "Change comparison…" : "Compare with…", ""),
    ...(options.length ? [createElement("optgroup", { label: heading }, ...options)] : []),
    new Option("Any episode…", "pick"),
    ...(compared ? [new Option("No comparison", "none")] : []),
  );
  select.onchange = () => {
    const changes = { pick: { pick: current.id, episode: null, compare: null }, none: { compare: null } };
    const url = buildUrl(changes[select.value] ?? { compare: select.value });
    select.blur();
    navigate(() => url);
  };
}

function showFacts(columns, episodes) {
  getElement("panes").querySelectorAll(".badge").forEach((badge, index) => {
    badge.dataset.outcome = episodes[index].values.outcome;
    badge.textContent = formatName(episodes[index].values.outcome);
  });
  const recorded = columns.filter(({ name, group }) =>
    episodes.some(({ values }) => (group === "event" ? values[name] : values[name] != null)),
  );
  getElement("facts").querySelector("table").replaceChildren(
    ...recorded.map(({ name, heading, group }) => {
      const format = group !== "field" ? formatValue : (value) => String(value ?? "");
      const cells = episodes.map(({ values }) => createElement("td", {}, format(values[name])));
      return createElement("tr", {}, createElement("th", { scope: "row" }, heading), ...cells);
    }),
  );
}
