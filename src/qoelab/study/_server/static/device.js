// The device check: codecs, screen and window size, refresh rate, brightness and sound.

import { getAudioContext } from "./audio.js";
import { createButton, createElement, formatText, showPanel } from "./dom.js";
import { createOptions } from "./forms.js";

const REFRESH_FRAME_COUNT = 20;
/** A measured refresh rate may be this much below the nominal one. */
const REFRESH_TOLERANCE = 0.9;
const COUNT_CHOICES = [1, 2, 3, 4, 5, 6];
const CODEC_TYPES = { "video/mp4": 'video/mp4; codecs="avc1.640028"', "video/webm": 'video/webm; codecs="vp9"' };

/** Run the checks that the study requires, and resolve to the description of the device that is stored. */
export async function checkDevice(study) {
  const { texts, device: requirements } = study;
  const device = {
    screen_width: Math.round(screen.width * devicePixelRatio),
    screen_height: Math.round(screen.height * devicePixelRatio),
    pixel_ratio: devicePixelRatio,
    refresh_hz: await measureRefreshRate(),
    has_touch: navigator.maxTouchPoints > 0,
  };
  const problem = findFixedProblem(study, device);
  if (problem) {
    const choices = [texts.retry, texts.device_give_up];
    const choice = await showPanel("unsuitable", texts.device_title, createElement("p", {}, problem), choices);
    return choice === 0 ? checkDevice(study) : { ...device, is_suitable: false };
  }
  const isSuitable =
    (await waitUntilMediaFits(study, { canGiveUp: true })) &&
    (!requirements.checksBrightness || (await askForCount(study, "brightness", createBrightnessTask))) &&
    (!requirements.checksSound || (await askForCount(study, "sound", createSoundTask)));
  if (isSuitable) await showPanel("device", texts.device_title, createElement("p", {}, texts.device_ok), [texts.next]);
  return { ...device, is_suitable: isSuitable };
}

/** Return the factor, at most 1, by which a picture of this size in device pixels must shrink to fit the window. */
export function computeDisplayScale(width, height) {
  const tolerance = devicePixelRatio; // the window's size is rounded to CSS pixels
  const availableWidth = innerWidth * devicePixelRatio + tolerance;
  const availableHeight = innerHeight * devicePixelRatio + tolerance;
  return Math.min(1, availableWidth / width, availableHeight / height);
}

/** Ask the participant to enlarge the window until the largest stimulus fits. Resolve to false if they give up. */
export async function waitUntilMediaFits({ texts, device }, { canGiveUp = false } = {}) {
  while (!device.allowScaling && computeDisplayScale(device.mediaWidth, device.mediaHeight) < 1) {
    const message = formatText(texts.too_small, { width: device.mediaWidth, height: device.mediaHeight });
    const choices = [document.fullscreenEnabled ? texts.full_screen : texts.retry];
    if (canGiveUp) choices.push(texts.device_give_up);
    const resized = new Promise((resolve) => addEventListener("resize", () => resolve(null), { once: true }));
    const pressed = showPanel("too-small", texts.device_title, createElement("p", {}, message), choices);
    const choice = await Promise.race([resized, pressed]);
    if (choice === 1) return false;
    if (choice === 0) await document.documentElement.requestFullscreen?.().catch(() => {});
  }
  return true;
}

function findFixedProblem({ texts, device: requirements }, device) {
  const probe = document.createElement("video");
  const playedTypes = requirements.contentTypes.filter((type) => !type.startsWith("image/"));
  if (playedTypes.some((type) => !probe.canPlayType(CODEC_TYPES[type] ?? type))) return texts.unsupported_media;
  const { minScreenWidth: width, minScreenHeight: height } = requirements;
  const sides = [device.screen_width, device.screen_height]; // a phone may be held either way
  if (Math.max(...sides) < Math.max(width, height) || Math.min(...sides) < Math.min(width, height)) {
    return formatText(texts.screen_too_small, { width, height });
  }
  if (device.refresh_hz < REFRESH_TOLERANCE * requirements.minRefreshHz) {
    return formatText(texts.refresh_too_low, { rate: requirements.minRefreshHz });
  }
  return null;
}

async function measureRefreshRate() {
  const times = [];
  while (times.length <= REFRESH_FRAME_COUNT) times.push(await new Promise(requestAnimationFrame));
  const intervals = times.slice(1).map((time, index) => time - times[index]);
  const medianInterval = intervals.sort((a, b) => a - b)[REFRESH_FRAME_COUNT / 2];
  return Math.round(1000 / Math.max(medianInterval, 1));
}

/** Ask how many of something `createTask(study, count)` presents, until the answer is right or they give up. */
async function askForCount(study, name, createTask) {
  const { texts } = study;
  for (let attempt = 0; ; attempt += 1) {
    const count = 2 + Math.floor(Math.random() * 4);
    const { question, element } = createTask(study, count);
    const options = createOptions("count", question, COUNT_CHOICES.map((value) => ({ value, label: value })), "row");
    const body = [attempt > 0 && createElement("p", { role: "alert" }, texts.try_again), element, options];
    if ((await showPanel(name, texts.device_title, body, [texts.next, texts.device_give_up])) === 1) return false;
    if (Number(options.querySelector(":checked")?.value) === count) return true;
  }
}

/** Draw `count` discs that are visible only if the screen clips neither shadows nor highlights. */
function createBrightnessTask({ texts }, count) {
  const canvas = createElement("canvas", { width: 600, height: 200, role: "img", "aria-label": texts.brightness_image });
  const context = canvas.getContext("2d");
  const darkCount = 1 + Math.floor(Math.random() * Math.min(count - 1, 3));
  const panels = [
    { left: 0, background: 0, disc: 16, discCount: darkCount },
    { left: 300, background: 255, disc: 245, discCount: count - darkCount },
  ];
  for (const { left, background, disc, discCount } of panels) {
    context.fillStyle = `rgb(${background} ${background} ${background})`;
    context.fillRect(left, 0, 300, 200);
    context.fillStyle = `rgb(${disc} ${disc} ${disc})`;
    for (let index = 0; index < discCount; index += 1) {
      context.beginPath();
      context.arc(left + 45 + 70 * index, 40 + 120 * Math.random(), 26, 0, 2 * Math.PI);
      context.fill();
    }
  }
  return { question: texts.brightness_check, element: canvas };
}

/** Play `count` tones. For headphones they are in the left ear, among others in the right. */
function createSoundTask({ texts, device }, count) {
  const pans = Array(count).fill(device.needsHeadphones ? -1 : 0);
  for (let index = 0; device.needsHeadphones && index < 2; index += 1) {
    pans.splice(Math.floor(Math.random() * pans.length), 0, 1);
  }
  const playTones = () => {
    const context = getAudioContext();
    pans.forEach((pan, index) => {
      const start = context.currentTime + 0.2 + 0.6 * index;
      const gain = new GainNode(context, { gain: 0 });
      gain.gain.setValueCurveAtTime([0, 0.1, 0.1, 0.1, 0], start, 0.3);
      const oscillator = new OscillatorNode(context, { frequency: 660 });
      oscillator.connect(gain).connect(new StereoPannerNode(context, { pan })).connect(context.destination);
      oscillator.start(start);
      oscillator.stop(start + 0.3);
    });
  };
  const element = createElement("p", {}, createButton(texts.play_sound, playTones));
  return { question: device.needsHeadphones ? texts.headphone_check : texts.sound_check, element };
}
