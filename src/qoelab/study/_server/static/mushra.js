// MUSHRA (ITU-R BS.1534): looped signals between which the listener switches at the same position.

import { decodeSound, getAudioContext, getOutputTime } from "./audio.js";
import { createButton, createElement, formatText } from "./dom.js";

const FADE_S = 0.005;
/** Switches are scheduled this far ahead, so that the audio thread cannot miss them. */
const SCHEDULING_DELAY_S = 0.03;
const FADE_IN = Float32Array.from({ length: 64 }, (_, index) => (1 - Math.cos((Math.PI * index) / 63)) / 2);
const FADE_OUT = FADE_IN.toReversed();

/** Plays one of several buffers. A switch fades one signal out and then the next one in, never both at once. */
class SwitchingPlayer {
  #context = getAudioContext();
  #buffers;
  #loopDuration;
  #current = null;
  #loopStartTime = 0;
  #busyUntil = 0;

  constructor(buffers) {
    this.#buffers = buffers;
    this.#loopDuration = Math.min(...buffers.map((buffer) => buffer.duration));
    this.playbacks = buffers.map(() => ({ is_complete: false, onset_ms: 0, elapsed_ms: 0 }));
    for (const buffer of buffers) fadeLoopEnds(buffer, this.#loopDuration);
  }

  play(index) {
    const wasPlaying = this.#current !== null;
    const startTime = this.stop();
    if (!wasPlaying) this.#loopStartTime = startTime;
    const source = new AudioBufferSourceNode(getAudioContext(), { buffer: this.#buffers[index], loop: true, loopEnd: this.#loopDuration });
    const gain = new GainNode(this.#context, { gain: 0 });
    gain.gain.setValueCurveAtTime(FADE_IN, startTime, FADE_S);
    source.connect(gain).connect(this.#context.destination);
    source.start(startTime, (startTime - this.#loopStartTime) % this.#loopDuration);
    this.#current = { index, source, gain, startTime };
    this.#busyUntil = startTime + 2 * FADE_S;
    const playback = this.playbacks[index];
    if (!playback.is_complete) Object.assign(playback, { is_complete: true, onset_ms: getOutputTime(startTime) });
  }

  /** Fade out the current signal, and return the time at which it is silent. */
  stop() {
    const fadeTime = Math.max(this.#context.currentTime + SCHEDULING_DELAY_S, this.#busyUntil);
    if (this.#current === null) return fadeTime;
    const { index, source, gain, startTime } = this.#current;
    gain.gain.setValueCurveAtTime(FADE_OUT, fadeTime, FADE_S);
    source.stop(fadeTime + FADE_S);
    this.playbacks[index].elapsed_ms += 1000 * (fadeTime - startTime);
    this.#current = null;
    this.#busyUntil = fadeTime + FADE_S;
    return this.#busyUntil;
  }
}

/** Fade both ends of the loop, so that its restart does not click. */
function fadeLoopEnds(buffer, loopDuration) {
  const fadeLength = Math.round(FADE_S * buffer.sampleRate);
  const loopLength = Math.floor(loopDuration * buffer.sampleRate);
  for (let channel = 0; channel < buffer.numberOfChannels; channel += 1) {
    const samples = buffer.getChannelData(channel);
    for (let index = 0; index < fadeLength; index += 1) {
      const gain = (1 - Math.cos((Math.PI * index) / fadeLength)) / 2;
      samples[index] *= gain;
      samples[loopLength - 1 - index] *= gain;
    }
  }
}

/** Create the controls for `blobs`, of which the first is the open reference. Only the playing signal's slider moves. */
export async function createSliders({ texts, labels }, blobs) {
  const player = new SwitchingPlayer(await Promise.all(blobs.map(decodeSound)));
  const names = [texts.reference, ...texts.sample_names];
  const ratedIndices = new Set();
  const sliders = blobs.slice(1).map((_, index) => {
    const label = formatText(texts.rating_of, { name: names[index + 1] });
    return createElement("input", { type: "range", min: 0, max: 100, value: 50, disabled: true, "aria-label": label });
  });
  const selectSignal = (selectedIndex) => {
    if (selectedIndex === null) player.stop();
    else player.play(selectedIndex);
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === selectedIndex));
    sliders.forEach((slider, index) => (slider.disabled = index + 1 !== selectedIndex));
    element.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const buttons = blobs.map((_, index) => {
    const attributes = { "aria-pressed": "false", "aria-label": formatText(texts.play, { name: names[index] }) };
    return createButton(`\u25b6\ufe0e ${names[index]}`, () => selectSignal(index), attributes);
  });
  const rows = sliders.flatMap((slider, index) => {
    const output = createElement("output", { "aria-hidden": "true" }, "\u2013");
    const markAsRated = () => {
      if (slider.disabled) return;
      ratedIndices.add(index);
      output.textContent = slider.value;
      slider.setAttribute("aria-valuetext", `${slider.value}, ${labels[Math.min(4, Math.floor(slider.value / 20))]}`);
    };
    slider.addEventListener("input", markAsRated);
    slider.addEventListener("click", () => slider.dispatchEvent(new Event("input", { bubbles: true }))); // to keep 50
    return [buttons[index + 1], slider, output];
  });
  const element = createElement(
    "fieldset",
    {},
    createElement("legend", {}, texts.question),
    createElement("p", {}, texts.rate_all),
    createElement("div", { class: "actions transport" }, buttons[0], createButton(texts.stop, () => selectSignal(null))),
    createElement("div", { class: "sliders" }, createElement("div", { class: "bands" }, labels.map((label) => createElement("span", {}, label))), rows),
  );
  return {
    element,
    getResponses() {
      const isComplete = ratedIndices.size === sliders.length && player.playbacks[0].is_complete;
      return isComplete ? sliders.map((slider) => Number(slider.value)) : null;
    },
    finish() {
      player.stop();
      return player.playbacks;
    },
  };
}
