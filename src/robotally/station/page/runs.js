// Recent runs, and the dialog that corrects or voids one.

import { cloneTemplate, formatDuration, getElement, setMessage, setRows } from "./dom.js";
import { getMaxCount, OUTCOME_LABELS, ResultForm } from "./result.js";
import { renderTaps } from "./taps.js";

const form = new ResultForm(getElement("amend-result"));
let edit = null; // the run in the dialog, and the changes to its taps

const getCount = (run) => run.points ?? run.items_moved;

export function renderRecentRuns(connection) {
  getElement("no-runs").hidden = connection.state.recent.length > 0;
  setRows(getElement("recent"), connection.state.recent, (run) => {
    const row = cloneTemplate("run-row").firstElementChild;
    const findElement = (selector) => row.querySelector(selector);
    const result = run.outcome ? `${getCount(run)}/${getMaxCount(connection.state, run)} ${OUTCOME_LABELS[run.outcome]}` : "";
    const remark = run.void ? `voided: ${run.void}` : run.corrected && "corrected";
    const facts = [run.task, run.duration_s !== null && formatDuration(run.duration_s), run.failure_mode, remark, run.note && `“${run.note}”`];
    findElement(".code").textContent = run.code;
    findElement("b").textContent = result;
    findElement("small").textContent = facts.filter(Boolean).join(" · ");
    row.classList.toggle("voided", Boolean(run.void));
    for (const action of ["correct", "void"]) {
      findElement(`.${action}`).hidden = Boolean(run.void);
      findElement(`.${action}`).onclick = () => openAmendDialog(connection, action, run);
    }
    return row;
  });
}

export function openAmendDialog(connection, action, run) {
  const isCorrection = action === "correct";
  getElement("amend-title").textContent = `${isCorrection ? "Correct" : "Void"} ${run.code}`;
  getElement("amend-save").textContent = isCorrection ? "Save the correction" : "Void and reschedule";
  getElement("amend-save").disabled = false;
  getElement("amend-result").hidden = getElement("amend-details").hidden = !isCorrection;
  getElement("void-help").hidden = isCorrection;
  getElement("amend-form").reset();
  setMessage(getElement("amend-error"), "");
  for (const option of getElement("tap-kind").options) {
    option.hidden = option.disabled = ![connection.state.progress_kind, "drop", "assist"].includes(option.value);
  }
  getElement("tap-kind").value = connection.state.progress_kind ?? "drop";
  edit = { study: connection.state, run, removedIds: [], addedTaps: [] };
  if (isCorrection) {
    form.restoreChoices();
    renderCorrection();
  }
  getElement("amend-form").onsubmit = (event) => {
    event.preventDefault();
    submitAmendment(connection, action);
  };
  getElement("amend").showModal();
  if (!isCorrection) getElement("reason").focus();
}

function renderCorrection() {
  const { study, run, removedIds, addedTaps } = edit;
  const taps = [...run.taps, ...addedTaps].filter(({ id }) => !removedIds.includes(id));
  taps.sort((a, b) => a.time_s - b.time_s);
  renderTaps(getElement("amend-taps"), taps, (id) => {
    edit.removedIds.push(id);
    renderCorrection();
  });
  // The count follows the taps only if it matched them to begin with.
  const countProgress = (list) => list.filter(({ kind }) => kind === study.progress_kind).length;
  const maxCount = getMaxCount(study, run);
  form.showDefaults(study, run, {
    count: countProgress(run.taps) === getCount(run) ? Math.min(countProgress(taps), maxCount) : getCount(run),
    failureMode: run.failure_mode,
    getOutcome: (count) => suggestOutcome(run, count, maxCount),
  });
}

function suggestOutcome(run, count, maxCount) {
  if (count < getCount(run) && run.outcome === "success") return "failure";
  const isCompleted = count === maxCount && count > getCount(run);
  return isCompleted && ["failure", "timeout"].includes(run.outcome) ? "success" : run.outcome;
}

// The dialog stays open until the server has saved the amendment.
async function submitAmendment(connection, action) {
  const submitted = edit;
  const { run, removedIds, addedTaps } = submitted;
  const correction = action === "correct" && {
    ...form.value,
    removed_taps: run.taps.map(({ id }) => id).filter((id) => removedIds.includes(id)),
    added_taps: addedTaps.filter(({ id }) => !removedIds.includes(id)).map(({ id, ...tap }) => tap),
  };
  getElement("amend-save").disabled = true;
  setMessage(getElement("amend-error"), "Waiting for the station…");
  const error = await connection.queueRequest({ action, run: run.code, reason: getElement("reason").value, ...correction });
  if (edit !== submitted) return;
  getElement("amend-save").disabled = false;
  setMessage(getElement("amend-error"), error);
  if (!error) getElement("amend").close();
}

function addTap() {
  const time_s = getElement("tap-time").valueAsNumber;
  if (!(time_s >= 0)) return getElement("tap-time").focus();
  edit.addedTaps.push({ id: `added ${edit.addedTaps.length}`, kind: getElement("tap-kind").value, time_s });
  getElement("tap-time").value = "";
  renderCorrection();
}

getElement("add-tap").onclick = addTap;
getElement("tap-time").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault(); // Enter would otherwise save the correction without this tap
  addTap();
};
getElement("open-runs").onclick = () => getElement("runs").showModal();
