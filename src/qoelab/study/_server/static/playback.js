// Presents clips, sounds, images and live tasks, and records how that went.

import { decodeSound, getAudioContext, getOutputTime } from "./audio.js";
import { computeDisplayScale, waitUntilMediaFits } from "./device.js";
import { convertToClockTime, createElement, createParagraphs, showPanel, showScreen, sleep } from "./dom.js";

/** Playback fails if it makes no progress for this long. */
const STALL_TIMEOUT_MS = 10_000;
const AUDIO_START_DELAY_S = 0.05;

// One element plays every clip: once a click has started it, mobile browsers let scripts start it again.
const video = createElement("video", { playsinline: true, disablepictureinpicture: true, disableremoteplayback: true });
video.addEventListener("contextmenu", (event) => event.preventDefault());

/** Call this during a click, so that later playback is allowed to start by itself. */
export function unlockPlayback(study) {
  const types = study.device.contentTypes;
  if (types.some((type) => type.startsWith("audio/"))) getAudioContext();
  if (types.some((type) => type.startsWith("video/"))) video.load();
}

/** Return the name under which each of the `count` stimuli of a trial is announced. */
export function nameStimuli({ texts, method }, count) {
  if (count === 1) return [null];
  return method === "dcr" ? [texts.reference, texts.test_sample] : texts.sample_names.slice(0, count);
}

/** Play clips or sounds one after another, with a gray pause before each and after the last. */
export async function playSequence(study, kinds, blobs) {
  const names = nameStimuli(study, blobs.length);
  const playbacks = [];
  for (const [index, blob] of blobs.entries()) {
    playbacks.push(await playUntilComplete(study, kinds[index] === "video" ? playClip : playSound, blob, names[index]));
  }
  showStage("pause");
  await sleep(study.pauseMs);
  return playbacks;
}

/** Prepare images to be shown side by side. `finish` returns their playbacks once the participant has answered. */
export async function prepareImages(study, blobs) {
  const names = nameStimuli(study, blobs.length);
  const images = blobs.map((blob, index) => createElement("img", { src: URL.createObjectURL(blob), alt: names[index] ?? study.texts.sample, draggable: "false" }));
  await Promise.all(images.map((image) => image.decode()));
  showStage("pause");
  await sleep(study.pauseMs);
  await waitUntilMediaFits(study);

  const record = { hidden_count: 0, display_scale: 1 };
  const controller = new AbortController();
  const resizeImages = () => {
    for (const image of images) {
      const scale = setDeviceSize(image, image.naturalWidth, image.naturalHeight, study.device.allowScaling);
      record.display_scale = Math.min(record.display_scale, scale);
    }
  };
  resizeImages();
  addEventListener("resize", resizeImages, { signal: controller.signal });
  document.addEventListener("visibilitychange", () => (record.hidden_count += document.hidden), { signal: controller.signal });
  const onset = performance.now();
  const figures = images.map((image, index) =>
    createElement("figure", {}, image, names[index] && createElement("figcaption", { "aria-hidden": "true" }, names[index])),
  );
  const finish = () => {
    controller.abort();
    images.forEach((image) => URL.revokeObjectURL(image.src));
    return images.map(() => ({ ...record, ...measureSince(onset) }));
  };
  return { element: createElement("div", { class: "images" }, figures), finish };
}

/** Show the prompt of a live task until the participant says that it is done. */
export async function runTask({ texts, title }, prompt) {
  const onset = performance.now();
  await showPanel("task", title, createParagraphs(prompt), [texts.task_done]);
  return [measureSince(onset)];
}

function measureSince(onset) {
  return { is_complete: true, onset_ms: convertToClockTime(onset), elapsed_ms: performance.now() - onset };
}

function showStage(name, ...children) {
  showScreen(name, createElement("div", { class: "stage" }, ...children));
}

/** Size `element` so that one of its pixels is one pixel of the screen. Return the scale, which is 1 unless shrunk. */
function setDeviceSize(element, width, height, allowScaling) {
  const scale = allowScaling ? computeDisplayScale(width, height) : 1;
  element.style.width = `${(scale * width) / devicePixelRatio}px`;
  element.style.height = `${(scale * height) / devicePixelRatio}px`;
  return scale;
}

/** Play one stimulus from its start until it has been presented whole, on a visible page of sufficient size. */
async function playUntilComplete(study, play, blob, name) {
  const { texts } = study;
  const counts = { hidden_count: 0, failure_count: 0 };
  for (;;) {
    while (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    await waitUntilMediaFits(study);
    showStage("pause", name && createElement("p", { role: "status" }, name));
    await sleep(study.pauseMs);

    const controller = new AbortController();
    document.addEventListener("visibilitychange", () => controller.abort("hidden"), { signal: controller.signal });
    try {
      if (document.hidden) throw "hidden";
      return { is_complete: true, ...(await play(study, blob, name, controller)), ...counts };
    } catch (reason) {
      if (reason === "hidden") {
        counts.hidden_count += 1;
      } else if (reason !== "resized") {
        counts.failure_count += 1;
        await showPanel("failed", texts.playback_failed, [], [texts.retry]);
        unlockPlayback(study);
      }
    } finally {
      controller.abort();
    }
  }
}

function playClip(study, blob, name, controller) {
  const { signal } = controller;
  const url = URL.createObjectURL(blob);
  const record = { stall_count: 0, display_scale: 1 };
  let onset = null;
  let timer;
  const listen = (type, listener) => video.addEventListener(type, listener, { signal });
  const restartTimer = () => {
    clearTimeout(timer);
    timer = setTimeout(() => controller.abort("stalled"), STALL_TIMEOUT_MS);
  };
  const placeVideo = () => {
    const { videoWidth: width, videoHeight: height } = video;
    if (!study.device.allowScaling && computeDisplayScale(width, height) < 1) controller.abort("resized");
    const scale = setDeviceSize(video, width, height, study.device.allowScaling);
    record.display_scale = Math.min(record.display_scale, scale);
    // An offset of whole device pixels keeps the browser from interpolating.
    video.style.left = `${Math.floor((innerWidth * devicePixelRatio - scale * width) / 2) / devicePixelRatio}px`;
    video.style.top = `${Math.floor((innerHeight * devicePixelRatio - scale * height) / 2) / devicePixelRatio}px`;
  };
  return new Promise((resolve, reject) => {
    signal.addEventListener("abort", () => {
      clearTimeout(timer);
      video.pause();
      URL.revokeObjectURL(url);
      reject(signal.reason);
    });
    listen("error", () => reject(video.error));
    listen("timeupdate", restartTimer);
    listen("waiting", () => (record.stall_count += onset !== null));
    listen("playing", () => (onset ??= performance.now()));
    listen("seeking", () => controller.abort("seeking")); // as media keys can cause
    listen("ratechange", () => controller.abort("rate changed"));
    listen("loadeddata", () => {
      placeVideo();
      if (signal.aborted) return;
      addEventListener("resize", placeVideo, { signal });
      video.setAttribute("aria-label", name ?? study.texts.sample);
      showStage("playing", video);
      video.play().catch(reject);
    });
    listen("ended", () => {
      const droppedCount = video.getVideoPlaybackQuality?.().droppedVideoFrames ?? 0;
      resolve({ ...record, ...measureSince(onset), dropped_frame_count: droppedCount });
    });
    restartTimer();
    video.src = url;
  });
}

async function playSound(study, blob, name, controller) {
  const buffer = await decodeSound(blob);
  controller.signal.throwIfAborted();
  const context = getAudioContext();
  const source = new AudioBufferSourceNode(context, { buffer });
  const startTime = context.currentTime + AUDIO_START_DELAY_S;
  const onsetMs = getOutputTime(startTime);
  showStage("playing", createElement("p", { role: "status" }, name ?? study.texts.listening));
  source.connect(context.destination);
  source.start(startTime);
  const timer = setTimeout(() => controller.abort("stalled"), 1000 * buffer.duration + STALL_TIMEOUT_MS);
  await new Promise((resolve, reject) => {
    source.addEventListener("ended", resolve);
    controller.signal.addEventListener("abort", () => {
      clearTimeout(timer);
      source.stop();
      reject(controller.signal.reason);
    });
  });
  return { onset_ms: onsetMs, elapsed_ms: Math.max(0, getOutputTime(context.currentTime) - onsetMs) };
}
