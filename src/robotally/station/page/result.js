// The form for a run's result, shared by the review screen and the correction dialog.

import { cloneTemplate, createElement, setRows, setText } from "./dom.js";

export const OUTCOME_LABELS = {
  success: "Success",
  timeout: "Out of time",
  failure: "Failed",
  safety_stop: "Safety stop",
  error: "Policy crashed",
};
// The key of each number of points, and of each failure mode, by index.
export const POINT_KEYS = [..."0123456789x"];
export const FAILURE_MODE_KEYS = [..."qwertyiop"];

// `study` is the body of api/state, in all functions of this module.
export const getMaxCount = (study, run) => study.max_points || run.items;

export class ResultForm {
  #study;
  #maxCount = 0;
  #defaults;
  #choices = {}; // what the operator has chosen explicitly
  #onChange;

  constructor(element, onChange = () => {}) {
    element.append(cloneTemplate("result"));
    this.#onChange = onChange;
    this.findElement = (selector) => element.querySelector(selector);
    this.findElement(".less").onclick = () => this.#applyChoice({ count: this.count - 1 });
    // Both of these wrap around, so that one pedal reaches every value.
    this.findElement(".more").onclick = () => this.#applyChoice({ count: ((this.count ?? -1) + 1) % (this.#maxCount + 1) });
    this.findElement(".next-mode").onclick = () => {
      const modes = this.#study.failure_modes;
      this.#applyChoice({ failureMode: modes[modes.indexOf(this.value.failure_mode) + 1] ?? null });
    };
    for (const [outcome, label] of Object.entries(OUTCOME_LABELS)) {
      this.findElement(".outcomes").append(createButton(outcome, label, null, () => this.#applyChoice({ outcome })));
    }
  }

  // The items moved or the points; null until a score is chosen.
  get count() {
    return this.#choices.count ?? this.#defaults.count;
  }

  // The fields of a confirm or a correct request.
  get value() {
    const { outcome: chosenOutcome, failureMode = this.#defaults.failureMode ?? null } = this.#choices;
    const isImpossible = chosenOutcome === "success" && !this.#canSucceed;
    const outcome = (!isImpossible && chosenOutcome) || this.#defaults.getOutcome(this.count);
    return {
      [this.#study.max_points ? "points" : "items_moved"]: this.count,
      outcome,
      failure_mode: outcome === "success" ? null : failureMode,
    };
  }

  get isComplete() {
    return this.count !== null && Boolean(this.value.outcome);
  }

  get choices() {
    return this.#choices;
  }

  get #canSucceed() {
    return this.count === this.#maxCount || !this.#study.progress_kind;
  }

  restoreChoices(choices = {}) {
    this.#choices = choices;
  }

  // `defaults` is { count, failureMode, getOutcome(count) }: the values until the operator chooses others.
  showDefaults(study, run, defaults) {
    this.#study = study;
    this.#maxCount = getMaxCount(study, run);
    this.#defaults = defaults;
    this.#renderForm();
  }

  #applyChoice(choice) {
    this.#choices = { ...this.#choices, ...choice };
    this.#renderForm();
    this.#onChange();
  }

  #renderForm() {
    const { max_points, stages, failure_modes } = this.#study;
    const { outcome, failure_mode } = this.value;
    this.findElement(".stepper").hidden = max_points > 0;
    this.findElement(".rubric").hidden = !max_points;
    setText(this.findElement("output"), this.count);
    setText(this.findElement(".of"), `of ${this.#maxCount} moved`);
    this.findElement(".less").disabled = !this.count;
    this.findElement(".more").disabled = !max_points && this.count === this.#maxCount;
    const stageCaption = this.count ? `Last stage reached: ${stages[this.count - 1]}` : "No stage reached";
    setText(this.findElement(".caption"), stages.length ? stageCaption : "Score");
    setRows(this.findElement(".points"), POINT_KEYS.slice(0, max_points && max_points + 1), (key, count) =>
      createButton(count, count, key === String(count) ? null : key, () => this.#applyChoice({ count })),
    );
    this.findElement(".modes").hidden = !failure_modes.length;
    setRows(this.findElement(".modes"), failure_modes, (mode, index) =>
      createButton(mode, mode, FAILURE_MODE_KEYS[index], () =>
        this.#applyChoice({ failureMode: mode === this.value.failure_mode ? null : mode }),
      ),
    );
    this.#renderGroup(".points", String(this.count), () => false);
    this.#renderGroup(".outcomes", outcome, (value) => value === "success" && !this.#canSucceed);
    this.#renderGroup(".modes", failure_mode, () => outcome === "success");
    this.findElement(".next-mode").disabled = outcome === "success";
  }

  #renderGroup(selector, selectedValue, isDisabled) {
    for (const button of this.findElement(selector).children) {
      button.setAttribute("aria-pressed", button.value === selectedValue);
      button.disabled = isDisabled(button.value);
    }
  }
}

function createButton(value, label, key, onclick) {
  const button = createElement("button", { type: "button", value, textContent: label, onclick });
  if (key) button.append(createElement("kbd", { textContent: key.toUpperCase() }));
  return button;
}
