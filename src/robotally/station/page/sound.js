// A different sound for each press, so that the operator can keep watching the robot.

import { getElement, accessStorage } from "./dom.js";

// Each note is [hertz, seconds]; 0 Hz is a rest.
const SOUNDS = {
  start: [[523, 0.1], [784, 0.18]],
  place: [[880, 0.08]],
  complete: [[880, 0.08], [1109, 0.08], [1319, 0.2]],
  drop: [[262, 0.16]],
  assist: [[587, 0.07], [0, 0.04], [587, 0.07]],
  undo: [[587, 0.07], [440, 0.1]],
  confirm: [[659, 0.07], [988, 0.12]],
  rejected: [[196, 0.12], [0, 0.05], [196, 0.2]],
  tick: [[1319, 0.04]],
  end: [[784, 0.1], [523, 0.22]],
  timeout: [[988, 0.25], [0, 0.08], [988, 0.25], [0, 0.08], [988, 0.7]],
};

let audioContext = null;
let isMuted = accessStorage((storage) => storage.getItem("robotally muted") === "yes", false);

export function playSound(name) {
  if (isMuted || !audioContext) return;
  navigator.vibrate?.(name === "timeout" ? [250, 80, 250, 80, 700] : 20);
  let startTime = audioContext.currentTime;
  for (const [frequency, seconds] of SOUNDS[name]) {
    if (frequency) {
      const tone = new OscillatorNode(audioContext, { type: "triangle", frequency });
      const volume = new GainNode(audioContext, { gain: 0 });
      volume.gain.setTargetAtTime(name === "timeout" ? 0.9 : 0.3, startTime, 0.004);
      volume.gain.setTargetAtTime(0, startTime + seconds - 0.02, 0.01);
      tone.connect(volume).connect(audioContext.destination);
      tone.start(startTime);
      tone.stop(startTime + seconds + 0.05);
    }
    startTime += seconds;
  }
}

// Browsers allow audio only after a user gesture.
function resumeAudio() {
  audioContext ??= new AudioContext();
  audioContext.resume();
}

function renderMuteButton() {
  getElement("sound").textContent = isMuted ? "Muted" : "Sound on";
}

addEventListener("click", resumeAudio, true);
addEventListener("keydown", resumeAudio, true);
getElement("sound").onclick = () => {
  isMuted = !isMuted;
  accessStorage((storage) => storage.setItem("robotally muted", isMuted ? "yes" : "no"));
  renderMuteButton();
  playSound("place");
};
renderMuteButton();
