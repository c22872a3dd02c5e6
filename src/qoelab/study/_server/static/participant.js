// The participant's path: consent, instructions, device check, trials and the completion code.

import { Api, ApiError } from "./api.js";
import { checkDevice } from "./device.js";
import { createElement, createParagraphs, formatText, showPanel, showScreen, sleep } from "./dom.js";
import { askForAnswer } from "./forms.js";
import { createSliders } from "./mushra.js";
import { playSequence, prepareImages, runTask, unlockPlayback } from "./playback.js";

const MTURK_PREVIEW_ID = "ASSIGNMENT_ID_NOT_AVAILABLE";
/** The query parameters with the worker, assignment and task id of each platform. */
const ID_PARAMETERS = { prolific: ["PROLIFIC_PID", "SESSION_ID", "STUDY_ID"], mturk: ["workerId", "assignmentId", "hitId"] };
/** The error codes of the server that end the page. Each is also the key of its text. */
const REFUSAL_CODES = ["closed", "already_participated", "invalid_link", "unsuitable_device", "unknown_session"];
const LOADING_NOTICE_DELAY_MS = 300;

const api = new Api();
const study = await api.requestJson("GET", "study");
const { texts } = study;
const query = new URLSearchParams(location.search);
const [workerId, assignmentId, taskId] = (ID_PARAMETERS[study.platform] ?? []).map((name) => query.get(name));
const storageKey = `qoelab ${location.pathname} ${workerId ?? ""}`;

document.title = study.title;
document.documentElement.lang = study.language;
document.documentElement.dir = study.direction;
document.getElementById("connection").textContent = texts.connection_lost;
document.addEventListener("click", () => document.querySelector("video") ?? unlockPlayback(study), { once: true });

runStudy().catch(async (error) => {
  if (REFUSAL_CODES.includes(error.code)) return showMessage("refused", texts[error.code]);
  console.error(error);
  await showPanel("failed", texts.playback_failed, [], [texts.retry]);
  location.reload();
});

async function runStudy() {
  if (assignmentId === MTURK_PREVIEW_ID) return showMessage("preview", `${texts.instructions}\n\n${texts.preview}`);
  if (study.platform in ID_PARAMETERS && ![workerId, assignmentId].every((id) => /^[\w-]{1,128}$/.test(id ?? ""))) {
    throw new ApiError("invalid_link");
  }
  if (window.top !== window) {
    const link = createElement("a", { class: "button primary", href: location.href, target: "_blank", rel: "noopener" }, texts.open_in_new_tab);
    return showPanel("framed", study.title, createElement("div", { class: "actions" }, link));
  }
  let session = (await resumeSession()) ?? (await startSession());
  if (!session) return showMessage("declined", texts.declined);
  const mediaRequests = new Map();
  while (session.status === "active") session = await runTrial(session, mediaRequests);
  return showCompletion(session);
}

function showMessage(name, text) {
  return showPanel(name, study.title, createParagraphs(text));
}

/** Call `action` with local storage. A browser that blocks storage can take part, but not resume. */
function useStorage(action) {
  try {
    return action(localStorage);
  } catch {
    return null;
  }
}

async function resumeSession() {
  api.token = useStorage((storage) => storage.getItem(storageKey));
  const session = api.token && (await api.requestJson("GET", "session").catch(() => null));
  if (!session) return null;
  if (session.status === "active") {
    const choices = study.platform ? [texts.next] : [texts.next, texts.next_participant];
    const body = [texts.resume, formatText(texts.participant, { subject: session.subject })].flatMap(createParagraphs);
    if ((await showPanel("resume", texts.resume_title, body, choices)) === 1) return null;
  }
  return session;
}

async function startSession() {
  const choice = await showPanel("consent", texts.consent_title, createParagraphs(texts.consent), [texts.agree, texts.decline]);
  if (choice === 1) return null;
  const consentTime = Date.now();
  const instructions = `${texts.instructions}\n\n${formatText(texts.duration, { minutes: study.minutes })}`;
  await showPanel("instructions", texts.instructions_title, createParagraphs(instructions), [texts.next]);
  const registration = {
    consent_time_ms: consentTime,
    device: await checkDevice(study),
    worker_id: workerId,
    assignment_id: assignmentId,
    task_id: /^[\w-]{1,128}$/.test(taskId ?? "") ? taskId : null,
  };
  const session = await api.requestJson("POST", "sessions", registration);
  api.token = session.token;
  useStorage((storage) => storage.setItem(storageKey, session.token));
  return session;
}

/** Return a promise of the whole media of a trial. Each trial is requested once. */
function fetchMedia(mediaRequests, number, kinds) {
  if (!mediaRequests.has(number)) {
    const requests = kinds.map((_, position) => api.requestBlob("GET", `trials/${number}/media/${position}`));
    mediaRequests.set(number, Promise.all(requests));
  }
  return mediaRequests.get(number);
}

/** Present the current trial, submit its answer, and resolve to the next state of the session. */
async function runTrial(session, mediaRequests) {
  const { number, trial, interlude } = session;
  try {
    const mediaRequest = fetchMedia(mediaRequests, number, trial.media);
    if (interlude) {
      const text = interlude === "break" ? texts.break_text : texts[interlude];
      await showPanel(interlude, texts[`${interlude}_title`], createParagraphs(text), [texts.next]);
    }
    if (!(await Promise.race([mediaRequest, sleep(LOADING_NOTICE_DELAY_MS)]))) {
      showScreen("loading", createElement("p", { role: "status" }, texts.loading));
    }
    const blobs = await mediaRequest;
    // The next trial loads while the participant answers, so that it cannot disturb playback.
    const prefetch = () => fetchMedia(mediaRequests, number + 1, session.nextMedia).catch(() => {});
    const answer = await collectAnswer(session, blobs, prefetch);
    mediaRequests.delete(number);
    return await api.requestJson("PUT", `trials/${number}/answer`, answer);
  } catch (error) {
    if (!["wrong_trial", "too_early"].includes(error.code)) throw error;
    mediaRequests.clear(); // another tab has advanced the session
    return api.requestJson("GET", "session");
  }
}

async function collectAnswer(session, blobs, prefetch) {
  const { trial } = session;
  let presentation = null;
  let playbacks = [];
  if (study.method === "mushra" && trial.responseCount > 0) {
    presentation = await createSliders(study, blobs);
  } else if (trial.media[0] === "image") {
    presentation = await prepareImages(study, blobs);
  } else if (blobs.length > 0) {
    playbacks = await playSequence(study, trial.media, blobs);
  } else if (trial.task !== null) {
    playbacks = await runTask(study, trial.task);
  }
  prefetch();
  const controls = presentation?.getResponses ? { sliders: presentation } : { stimuli: presentation?.element };
  const answer = await askForAnswer(study, session, controls);
  return { ...answer, playbacks: presentation?.finish() ?? playbacks };
}

async function showCompletion({ status, subject, code, returnUrl }) {
  const body = [
    ...createParagraphs(status === "completed" ? texts.done : texts.screened_out),
    code && createElement("p", {}, texts.completion_code, createElement("br"), createElement("span", { class: "code" }, code)),
    createElement("p", {}, formatText(texts.participant, { subject })),
    returnUrl && createElement("div", { class: "actions" }, createElement("a", { class: "button primary", href: returnUrl }, texts.return_to_platform)),
  ];
  await showPanel(status, texts.done_title, body, study.platform ? [] : [texts.next_participant]);
  useStorage((storage) => storage.removeItem(storageKey));
  location.reload();
}
