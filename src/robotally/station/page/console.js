// The four screens: load, run, review and done. The server owns the state; this page renders it,
// merged with the requests that are still pending.

import { Connection } from "./connection.js";
import { accessStorage, cloneTemplate, createElement, formatCount, formatDuration, getElement, setMessage, setRows, setText } from "./dom.js";
import { clearFocus, listenForKeys } from "./keys.js";
import { Lockout } from "./lockout.js";
import { getMaxCount, ResultForm } from "./result.js";
import { openAmendDialog, renderRecentRuns } from "./runs.js";
import { renderScene } from "./scene.js";
import { playSound } from "./sound.js";
import { renderTaps, TAP_LABELS } from "./taps.js";

const DEBOUNCE_MS = 600; // the lockout after the operator's own press changes the main button
const UNEXPECTED_END_LOCKOUT_MS = 3000; // after a run that the operator did not end
const START_LOCKOUT_MS = 2000; // before Start, which moves the robot
const TOAST_MS = 6000;
const MAX_DOT_COUNT = 24;
const REHEARSAL_HINT =
  "The robot is simulated. Press Placed when an item lands in the right tote, Dropped when one falls, " +
  "and Finish when the left tote is empty.";
const RUBRIC_REHEARSAL_HINT = "The robot is simulated. Invent a result, to practise the buttons.";
const DRAFT_KEY = "robotally draft";
const END_CAUSES = {
  finish: { title: "Finished in", outcome: "failure" },
  timer: { title: "Time is up at", outcome: "timeout" },
  safety_stop: { title: "Safety stop at", outcome: "safety_stop" },
  robot_error: {
    title: "Robot error at",
    outcome: "error",
    advice: "The robot's program failed. If the rig was at fault, and not the policy, void the run.",
  },
  shutdown: {
    title: "Interrupted at",
    outcome: null,
    advice: "The station was shut down during this run. Void it, unless it was already over.",
  },
  outage: {
    title: "Station down at",
    outcome: null,
    advice: "The station was down when the timer expired. Void this run, unless you saw all of it.",
  },
};

const connection = new Connection({ onChange: renderPage, onRejection: showRejection });
const resultForm = new ResultForm(getElement("review-result"), saveDraft);
const lockout = new Lockout(renderPage);
let screenKey = null;
let mainActionKey = null;
let manuallyEndedCode = null;
let displayedSeconds = null;
let toastTimer;

const getPending = (...actions) =>
  connection.pendingRequests.filter(({ run, action }) => run === connection.state.run.code && actions.includes(action));
const countTaps = (kind) => getTaps().filter((tap) => tap.kind === kind).length;
const countProgress = () => countTaps(connection.state.progress_kind);
const getTargetCount = () => getMaxCount(connection.state, connection.state.run);
// Under a score rubric there is nothing to tap, so the main button is Finish from the start.
const isFinishNext = () => !connection.state.progress_kind || countProgress() >= getTargetCount();

function getTaps() {
  const { run, now, speed } = connection.state;
  const saved = run.taps;
  const unsaved = getPending("tap")
    .filter((request) => !saved.some((tap) => tap.id === request.id))
    .map(({ id, kind, at, time_s }) => ({ id, kind, time_s: time_s ?? Math.max(0, run.elapsed_s + (at - now) * speed) }));
  return [...saved, ...unsaved].filter((tap) => !getPending("undo").some((request) => request.tap === tap.id));
}

// Under the per-item timer, a pending placement or stage moves the deadline as it will on the server.
function computeDeadline() {
  const { run, protocol, seconds_per_item, progress_kind } = connection.state;
  if (protocol === "v1.0") return run.deadline_s;
  let deadline = seconds_per_item;
  for (const { kind, time_s } of getTaps()) {
    if (kind === progress_kind && time_s <= deadline) deadline = Math.max(deadline, time_s + seconds_per_item);
  }
  return deadline;
}

// The review's edits are stored, so that they survive a reload.
function saveDraft() {
  const { study, run } = connection.state;
  const draft = { study, code: run.code, choices: resultForm.choices, note: getElement("note").value };
  accessStorage((storage) => storage.setItem(DRAFT_KEY, JSON.stringify(draft)));
  renderPage();
}

function restoreDraft({ study, run }) {
  const stored = accessStorage((storage) => JSON.parse(storage.getItem(DRAFT_KEY)), null);
  const draft = stored?.study === study && stored.code === run?.code ? stored : {};
  resultForm.restoreChoices(draft.choices);
  getElement("note").value = draft.note ?? "";
}

function sendPress(fields, sound) {
  if (sound) playSound(sound);
  if (fields.action === "end") manuallyEndedCode = connection.state.run.code;
  connection.queueRequest({ ...fields, run: connection.state.run.code });
}

function showRejection(message) {
  playSound("rejected");
  setMessage(getElement("toast"), message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => setMessage(getElement("toast"), ""), TOAST_MS);
}

function renderPage() {
  const { state } = connection;
  renderAlarm(state);
  if (!state) return;
  if (screenKey !== `${state.phase} ${state.run?.code}`) enterScreen(state);
  const actionKey = `${screenKey} ${state.phase === "run" && isFinishNext()}`;
  if (mainActionKey && mainActionKey !== actionKey) startLockout(state);
  mainActionKey = actionKey;
  const blockCount = state.blocks_complete;
  const isDone = state.phase === "done";
  setText(getElement("block"), isDone ? formatCount(blockCount, "block") : `Block ${blockCount + 1} of ${state.budget}`);
  getElement("progress").value = isDone ? 1 : blockCount / state.budget;
  setMessage(getElement("mode"), state.rehearsal ? "Rehearsal" : state.unblinded && "Unblinded");
  renderRecentRuns(connection);
  getElement("open-runs").disabled = state.phase === "run";
  const renderScreen = { load: renderLoad, run: renderRun, review: renderReview, done: renderDone }[state.phase];
  document.querySelector("main").classList.toggle("locked", lockout.isActive && state.phase !== "run");
  renderScreen(state, lockout.isActive);
}

function renderAlarm(state) {
  const alarms = [state?.robot.alarm && state.robot.message, connection.alarm || state?.problem].filter(Boolean);
  setText(getElement("alarm-text"), alarms.join(" "));
  getElement("alarm").hidden = !alarms.length;
  getElement("retry-stop").hidden = !state?.robot.can_retry_stop;
}

function startLockout({ phase, run }) {
  const reviewMs = run?.code === manuallyEndedCode ? DEBOUNCE_MS : UNEXPECTED_END_LOCKOUT_MS;
  lockout.startPeriod({ load: START_LOCKOUT_MS, review: reviewMs }[phase] ?? DEBOUNCE_MS, phase !== "run");
}

function enterScreen(state) {
  if (screenKey?.startsWith("run") && state.run?.end && displayedSeconds !== 0) {
    if (state.run.end.cause === "timer") playSound("timeout");
    else if (state.run.end.cause !== "safety_stop") playSound("end");
  }
  screenKey = `${state.phase} ${state.run?.code}`;
  displayedSeconds = null;
  restoreDraft(state);
  document.querySelector("main").scrollTop = 0;
  document.body.classList.toggle("rehearsal", state.rehearsal);
  // A focused button in the header or in a dialog keeps Space across screens, except during a run.
  const keepsFocus = state.phase !== "run" && document.activeElement?.closest("header, dialog[open]");
  if (state.phase === "run") for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (!keepsFocus) clearFocus();
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== state.phase;
  for (const code of document.querySelectorAll("main .code")) setText(code, state.run?.code ?? "");
  if (state.phase === "run") requestAnimationFrame(animateScene);
}

function renderLoad({ run, recent: [previousRun], robot, rehearsal, max_points }, isLocked) {
  setText(getElement("load-items"), run.items);
  setText(getElement("load-task"), run.task);
  getElement("load-task").parentElement.classList.toggle("long", run.task.length > 24);
  const factors = run.setup.map(([name, level], index) => ({
    name,
    level,
    isChanged: Boolean(previousRun) && previousRun.setup[index][1] !== level,
  }));
  setRows(getElement("setup"), factors, ({ name, level, isChanged }) => {
    const row = cloneTemplate("setup-row").firstElementChild;
    row.querySelector("dt").textContent = name.replaceAll("_", " ");
    row.querySelector("dd").textContent = level;
    row.classList.toggle("changed", isChanged);
    return row;
  });
  let hint = rehearsal && (max_points ? RUBRIC_REHEARSAL_HINT : REHEARSAL_HINT);
  if (previousRun && previousRun.task !== run.task) hint = `New objects: the last run had ${previousRun.task}.`;
  else if (previousRun && !factors.some(({ isChanged }) => isChanged)) hint = "The same as the last run. Put the items back.";
  setMessage(getElement("load-change"), hint);
  setText(getElement("robot"), robot.alarm ? "Check the robot" : robot.message);
  getElement("robot").classList.toggle("ready", robot.ready && !robot.alarm);
  getElement("start").disabled =
    isLocked || !robot.ready || Boolean(connection.networkError) || getPending("start").length > 0;
}

function renderRun({ run, speed, stages, progress_kind }, isLocked) {
  const [progressCount, dropCount, assistCount] = [progress_kind, "drop", "assist"].map(countTaps);
  const targetCount = progress_kind ? getTargetCount() : 0;
  const lastTap = getTaps().at(-1);
  const isEnding = getPending("end").length > 0;
  const tallies = [
    progress_kind && `${progressCount} of ${targetCount} ${stages.length ? "stages" : "placed"}`,
    dropCount && `${dropCount} dropped`,
    assistCount && formatCount(assistCount, "assist"),
  ];
  setText(getElement("run-task"), run.task);
  setText(getElement("tally"), tallies.filter(Boolean).join(" · "));
  const dots = Array.from({ length: targetCount > MAX_DOT_COUNT ? 0 : targetCount }, (_, index) => index < progressCount);
  setRows(getElement("dots"), dots, (isPlaced) => createElement("i", { className: isPlaced ? "placed" : "" }));
  const label = isFinishNext() ? "Finish" : (stages[progressCount] ?? "Placed");
  setText(getElement("place-label"), label);
  getElement("place").classList.toggle("long", label.length > 14);
  setText(getElement("undo-label"), lastTap ? `Undo ${TAP_LABELS[lastTap.kind].toLowerCase()}` : "Undo");
  getElement("place").classList.toggle("finishing", isFinishNext());
  // On a phone these buttons appear at the position of Start.
  const hasJustStarted = isLocked && connection.elapsed < (DEBOUNCE_MS / 1000) * speed;
  for (const id of ["drop", "assist", "finish", "safety"]) getElement(id).disabled = isEnding || hasJustStarted;
  getElement("place").disabled = isEnding || isLocked;
  getElement("undo").disabled = isEnding || !lastTap;
  renderClock();
}

function renderClock() {
  const { run, phase, protocol, seconds_per_item, speed } = connection.state;
  if (phase !== "run" || getPending("end").length) return;
  const limit = protocol === "v1.0" ? run.deadline_s : seconds_per_item;
  const remaining = Math.min(limit, Math.max(0, computeDeadline() - connection.elapsed));
  // Each response shifts the estimate slightly. Suppress a step back of one second.
  const isJitter = displayedSeconds !== null && Math.ceil(remaining) === displayedSeconds + 1;
  const seconds = isJitter ? displayedSeconds : Math.ceil(remaining);
  if (seconds !== displayedSeconds && displayedSeconds !== null) {
    if (seconds === 0) playSound("timeout");
    else if (seconds <= 5 * speed && seconds % speed === 0) playSound("tick");
  }
  displayedSeconds = seconds;
  setText(getElement("clock"), formatDuration(seconds));
  getElement("clock").classList.toggle("long", limit >= 600);
  getElement("time").value = remaining / limit;
  getElement("run").classList.toggle("low", remaining <= Math.min(10 * speed, limit / 3));
}

function animateScene() {
  if (connection.state.phase !== "run" || !connection.state.run.scene) return;
  renderScene(connection.state.run, connection.elapsed);
  requestAnimationFrame(animateScene);
}

function describeEnd(run) {
  if (run.stopped_early_s !== null) {
    const advice = "A delayed tap made the station stop the robot early. Every tap counts. Void the run if it was cut short.";
    return { title: "Robot stopped at", outcome: null, advice };
  }
  const missedFinish = run.end.cause === "timer" && countProgress() >= getTargetCount();
  return { ...END_CAUSES[run.end.cause], ...(missedFinish && { advice: "Finish was not pressed. A success is timed to its last tap." }) };
}

function renderReview(state, isLocked) {
  const { run } = state;
  const { title, outcome, advice } = describeEnd(run);
  const tappedCount = state.progress_kind && countProgress();
  const canSucceed = ["finish", "timer", "outage"].includes(run.end.cause);
  setText(getElement("review-task"), run.task);
  setText(getElement("ended"), `${title} ${formatDuration(run.stopped_early_s ?? run.end.time_s)}`);
  setMessage(getElement("advice"), advice);
  resultForm.showDefaults(state, run, {
    count: tappedCount,
    getOutcome: (count) => (canSucceed && count === getTargetCount() ? "success" : outcome),
  });
  const surplus = state.max_points ? 0 : tappedCount - resultForm.count;
  const remedy = surplus > 0 ? "Remove the wrong taps, or the last ones are left out." : "The other items will count, but have no time.";
  setMessage(getElement("mismatch"), surplus && `You pressed Placed ${formatCount(tappedCount, "time")}. ${remedy}`);
  renderUntappedPlacements(run);
  renderTaps(getElement("taps"), getTaps(), (tap) => sendPress({ action: "undo", tap }, "undo"));
  setText(getElement("confirm-label"), isLocked && run.code !== manuallyEndedCode ? "Run ended" : "Confirm");
  getElement("confirm").disabled = isLocked || !resultForm.isComplete || getPending("confirm", "void").length > 0;
}

function renderUntappedPlacements(run) {
  const times = run.untapped_placements.filter((time) => !getTaps().some((tap) => tap.time_s === time));
  setRows(getElement("untapped"), times, (time_s) => {
    const row = cloneTemplate("untapped-row").firstElementChild;
    row.firstChild.textContent = `The gripper shows an untapped placement at ${formatDuration(time_s)}`;
    row.lastChild.onclick = () => sendPress({ action: "tap", kind: "place", time_s }, "place");
    return row;
  });
}

function renderDone({ runs_scored, next }) {
  setText(getElement("done-count"), `${formatCount(runs_scored, "run")} recorded`);
  setText(getElement("next"), next.join("\n"));
}

function getButtonForAction(action) {
  const buttonsByPhase = {
    load: { main: "#start", next: "#start" },
    run: { main: "#place", drop: "#drop", assist: "#assist", undo: "#undo", finish: "#finish", safety: "#safety" },
    review: { main: "#confirm", next: "#confirm", more: "#review .more", less: "#review .less", mode: "#review .next-mode", detected: "#untapped button" },
  };
  const [group, index] = action?.split(" ") ?? [];
  if (index && connection.state?.phase === "review") return resultForm.findElement(`.${group}`).children[index];
  const selector = buttonsByPhase[connection.state?.phase]?.[action];
  return selector && document.querySelector(selector);
}

// Browsers offer the wake lock on loopback and HTTPS only.
const requestWakeLock = () => navigator.wakeLock?.request().catch(() => {});

getElement("start").onclick = () => sendPress({ action: "start" }, "start");
getElement("place").onclick = () => {
  if (isFinishNext()) return getElement("finish").click();
  const isLast = countProgress() + 1 === getTargetCount();
  sendPress({ action: "tap", kind: connection.state.progress_kind }, isLast ? "complete" : "place");
};
getElement("drop").onclick = () => sendPress({ action: "tap", kind: "drop" }, "drop");
getElement("assist").onclick = () => sendPress({ action: "tap", kind: "assist" }, "assist");
getElement("undo").onclick = () => sendPress({ action: "undo", tap: getTaps().at(-1).id }, "undo");
getElement("finish").onclick = () => sendPress({ action: "end", cause: "finish" });
getElement("safety").onclick = () => sendPress({ action: "end", cause: "safety_stop" }, "rejected");
getElement("confirm").onclick = () =>
  sendPress({ action: "confirm", ...resultForm.value, note: getElement("note").value }, "confirm");
getElement("void").onclick = () => openAmendDialog(connection, "void", connection.state.run);
getElement("open-taps").onclick = () => getElement("details").showModal();
getElement("note").oninput = saveDraft;
getElement("retry-stop").onclick = () => connection.retryStop();

listenForKeys(getButtonForAction, () => lockout.recordPress());
document.querySelector("main").addEventListener("pointerdown", () => lockout.recordPress());
document.addEventListener("visibilitychange", requestWakeLock);
requestWakeLock();
setInterval(() => connection.state && renderClock(), 100);
connection.pollState();
