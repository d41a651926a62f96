// The list of a run's taps, shared by the review screen and the correction dialog.

import { cloneTemplate, formatDuration, setRows } from "./dom.js";

export const TAP_LABELS = { place: "Placed", stage: "Stage", drop: "Dropped", assist: "Assist" };

// Calls `onRemove(id)` when a tap's Remove button is pressed.
export function renderTaps(list, taps, onRemove) {
  const rows = taps.map(({ id, kind, time_s }) => [id, `${TAP_LABELS[kind]} at ${formatDuration(time_s)}`]);
  setRows(list, rows, ([id, label]) => {
    const row = cloneTemplate("tap-row").firstElementChild;
    row.firstChild.textContent = label;
    row.lastChild.onclick = () => onRemove(id);
    return row;
  });
}
