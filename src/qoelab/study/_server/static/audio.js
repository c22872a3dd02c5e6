// The shared audio context. Browsers start it only during a click or a key press.

import { convertToClockTime } from "./dom.js";

let context;

export function getAudioContext() {
  if (!context) {
    if (navigator.audioSession) navigator.audioSession.type = "playback"; // or an iPhone's mute switch silences it
    context = new AudioContext();
  }
  if (context.state !== "running") context.resume();
  return context;
}

export async function decodeSound(blob) {
  return getAudioContext().decodeAudioData(await blob.arrayBuffer());
}

/** Return the clock time at which audio that is scheduled for `contextTime` leaves the device. */
export function getOutputTime(contextTime) {
  const delaySeconds = contextTime - context.currentTime + (context.outputLatency ?? 0);
  return convertToClockTime(performance.now() + 1000 * delaySeconds);
}
