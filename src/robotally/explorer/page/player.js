// The cursor that the charts and the videos share. Its unit is that of the traces.

import { createElement, createNotice, getElement } from "./dom.js";

const STEPS_PER_SECOND = 20; // the playback speed of a trace that has no clock
const MAX_DRIFT_S = 0.15;
const END_MARGIN_S = 0.005; // a file's next episode starts exactly at this one's end

const slider = getElement("cursor");
const rateSelect = getElement("playback-rate");
let clips = [];
let hasClock = true;
let time = 0;
let duration = 0;
let frameRequest = null;
let listeners = {};

export const getDuration = () => duration;
export const getTime = () => time;
export const formatTime = (value) => (hasClock ? `${value.toFixed(2)} s` : `step ${Math.round(value)}`);

// Stops and unloads the videos. `newListeners` has onTime(time) and onDuration().
export function resetPlayer(newDuration = 0, newHasClock = true, newListeners = {}) {
  pausePlayback();
  for (const { video } of clips) {
    video.onerror = null;
    video.removeAttribute("src");
    video.load();
  }
  [clips, duration, hasClock, listeners] = [[], newDuration, newHasClock, newListeners];
  seekTo(0);
}

// Returns the element that shows the video of `episode`, or the reason why it cannot.
export function createVideo(episode, traceDuration) {
  const container = createElement("div");
  if (!episode.video) return container;
  if (episode.video.error) return createElement("div", {}, createNotice(episode.video.error));
  const video = createElement("video", { playsinline: "", preload: "auto", "aria-label": "The episode's video" });
  const clip = { video, start: episode.video.start_s, length: 0, scale: 1 };
  const showFailure = (message) => {
    clip.length = 0;
    container.replaceChildren(createNotice(message));
  };
  const unplayable = "This browser cannot play the video. It may be damaged, or need conversion to H.264.";
  video.muted = true;
  video.onclick = togglePlayback;
  video.onerror = () => showFailure(unplayable);
  video.onloadedmetadata = () => {
    clip.length = Math.min(episode.video.end_s ?? Infinity, video.duration) - clip.start;
    if (!video.videoWidth) return showFailure(unplayable);
    if (!(clip.length > 0)) return showFailure("The video ends before this episode starts.");
    // Simulators often encode one frame for each step, at a frame rate unrelated to the control rate.
    const differs = Math.abs(clip.length - traceDuration) > Math.max(0.25, 0.05 * traceDuration);
    if (traceDuration && Number.isFinite(clip.length) && (differs || !hasClock)) {
      clip.scale = clip.length / traceDuration;
      const message = `The video lasts ${clip.length.toFixed(2)} s and the trace ends at ${formatTime(traceDuration)}, so they are aligned at both ends.`;
      container.append(createNotice(message));
    }
    if (!traceDuration && Number.isFinite(clip.length) && clip.length > duration) {
      duration = clip.length;
      listeners.onDuration?.();
    }
    return seekTo(time);
  };
  video.src = `api/episodes/${episode.id}/video`;
  clips.push(clip);
  container.append(video);
  return container;
}

export function seekTo(newTime, maxDrift = 0) {
  time = Math.min(Math.max(newTime, 0), duration);
  slider.max = duration;
  slider.value = time;
  getElement("transport").hidden = !duration;
  getElement("time").value = slider.ariaValueText = formatTime(time);
  for (const clip of clips) if (clip.length) synchronizeClip(clip, maxDrift);
  listeners.onTime?.(time);
}

export function moveCursor(seconds) {
  pausePlayback();
  seekTo(time + seconds * (hasClock ? 1 : 10));
}

export function togglePlayback() {
  if (frameRequest !== null) return pausePlayback();
  if (time >= duration) seekTo(0);
  getElement("play").textContent = "Pause";
  let previousMs = null;
  const advanceFrame = (nowMs) => {
    // The cursor waits for a video that is seeking or buffering.
    const isReady = clips.every(({ video, length }) => !length || video.readyState >= video.HAVE_CURRENT_DATA);
    const elapsed = isReady ? (nowMs - (previousMs ?? nowMs)) / 1000 : 0;
    previousMs = nowMs;
    frameRequest = requestAnimationFrame(advanceFrame);
    seekTo(time + elapsed * getSpeed(), MAX_DRIFT_S);
    if (time >= duration) pausePlayback();
  };
  frameRequest = requestAnimationFrame(advanceFrame);
  return undefined;
}

function pausePlayback() {
  if (frameRequest === null) return;
  cancelAnimationFrame(frameRequest);
  frameRequest = null;
  getElement("play").textContent = "Play";
  seekTo(time);
}

const getSpeed = () => rateSelect.value * (hasClock ? 1 : STEPS_PER_SECOND);

function synchronizeClip({ video, start, length, scale }, maxDrift) {
  const offset = Math.min(time * scale, length - 2 * END_MARGIN_S);
  const rate = Math.min(Math.max(getSpeed() * scale, 1 / 16), 16); // the range that browsers accept
  // A playing video may drift, so it stops early enough never to show the next episode.
  const shouldPlay = frameRequest !== null && offset < length - MAX_DRIFT_S * rate;
  const target = start + offset + END_MARGIN_S;
  video.playbackRate = rate;
  // A later pause rejects the promise, and `onerror` reports real failures.
  if (shouldPlay && video.paused) video.play().catch(() => {});
  if (!shouldPlay) video.pause();
  if (Math.abs(video.currentTime - target) > maxDrift * rate) video.currentTime = target;
}

slider.oninput = () => seekTo(Number(slider.value));
getElement("play").onclick = togglePlayback;
