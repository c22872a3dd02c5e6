// The response form of a trial, made of native controls so that keyboards, touch and screen readers all work.

import { createElement, formatText, showScreen } from "./dom.js";

/** More labels than this do not fit side by side. */
const MAX_ROW_LABEL_COUNT = 7;
/** The field of the method's own question. No questionnaire item can have this name. */
const RESPONSE_FIELD = "0";

/** Create a group of radio buttons. Each option has a `value`, a `label`, and optionally a displayed `number`. */
export function createOptions(name, question, options, layout = "", isRequired = true) {
  const labels = options.map(({ value, label, number }) =>
    createElement(
      "label",
      { class: "option" },
      createElement("input", { type: "radio", name, value, required: isRequired }),
      number && createElement("span", { class: "value", dir: "ltr" }, number),
      " ",
      createElement("span", {}, String(label)),
    ),
  );
  return createElement("fieldset", {}, createElement("legend", {}, question), createElement("div", { class: `options ${layout}` }, labels));
}

/**
 * Show `stimuli` above the form of the current trial, and resolve to its answer without the playbacks.
 * `sliders`, from MUSHRA, replaces the scale: it has an `element` and a method `getResponses`, which is null until done.
 */
export function askForAnswer(study, session, { stimuli = null, sliders = null } = {}) {
  const { texts } = study;
  const { trial } = session;
  const hasScale = trial.responseCount > 0 && !sliders;
  const submitButton = createElement("button", { class: "primary" }, texts.next);
  const form = createElement(
    "form",
    { class: sliders || trial.questions.length > 0 ? "panel wide" : "panel", autofocus: true },
    createElement("p", { class: "progress" }, formatText(texts.progress, { number: session.number + 1, total: session.total })),
    sliders?.element,
    hasScale && createScale(study),
    trial.questions.map((question) => createQuestion(study, question)),
    createElement("div", { class: "actions" }, submitButton),
  );
  const updateButton = () => {
    const hasBlankText = [...form.querySelectorAll("textarea[required]")].some((field) => !field.value.trim());
    submitButton.disabled = hasBlankText || !form.checkValidity() || (sliders !== null && !sliders.getResponses());
  };
  form.addEventListener("input", updateButton);
  if (hasScale && trial.questions.length === 0) enableDigitKeys(form);
  updateButton();
  showScreen("response", stimuli, form);

  const startTime = performance.now();
  return new Promise((resolve) => {
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      const fields = new FormData(form);
      form.inert = true;
      resolve({
        responses: hasScale ? [Number(fields.get(RESPONSE_FIELD))] : (sliders?.getResponses() ?? []),
        items: readItems(trial.questions, fields),
        response_time_ms: performance.now() - startTime,
      });
    });
  });
}

function createScale({ texts, values, labels, isChoice, method }) {
  const options = values.map((value, index) => {
    const number = method === "ccr" && value > 0 ? `+${value}` : String(value).replace("-", "\u2212");
    return { value, label: labels[index], number: !isChoice && number };
  });
  return createOptions(RESPONSE_FIELD, texts.question, isChoice ? options : options.reverse(), isChoice ? "row" : "");
}

function createQuestion({ texts, maxTextLength }, { name, text, labels, isRequired }) {
  const prompt = isRequired ? text : `${text} ${texts.optional}`;
  if (labels.length === 0) {
    const field = createElement("textarea", { name: `item ${name}`, maxlength: maxTextLength, required: isRequired });
    return createElement("label", {}, createElement("span", { class: "prompt" }, prompt), field);
  }
  const options = labels.map((label, index) => ({ value: index + 1, label }));
  return createOptions(`item ${name}`, prompt, options, labels.length <= MAX_ROW_LABEL_COUNT ? "scale" : "", isRequired);
}

function readItems(questions, fields) {
  const entries = questions.map(({ name, labels }) => {
    const value = (fields.get(`item ${name}`) ?? "").trim();
    return [name, value && labels.length > 0 ? Number(value) : value.toWellFormed()];
  });
  return Object.fromEntries(entries.filter(([, value]) => value !== ""));
}

/** Select the option whose value is typed: a digit, after a minus sign for a negative value. Enter submits the form. */
function enableDigitKeys(form) {
  let sign = 1;
  form.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    if (event.key === "-" || event.key === "+") sign = event.key === "-" ? -1 : 1;
    if (!/^\d$/.test(event.key)) return;
    const input = form.querySelector(`input[value="${sign * Number(event.key)}"]`);
    sign = 1;
    input?.focus();
    input?.click();
  });
}
