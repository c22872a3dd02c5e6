// Builds the page from elements. Text is always inserted as text nodes, never parsed as markup.

export function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

export function createButton(label, onClick, attributes = {}) {
  const button = createElement("button", { type: "button", ...attributes }, label);
  button.addEventListener("click", onClick);
  return button;
}

export function createParagraphs(text) {
  return text.split(/\n\s*\n/).map((paragraph) => createElement("p", {}, paragraph.trim()));
}

export function formatText(template, values) {
  return template.replace(/\{(\w+)\}/g, (placeholder, name) => values[name] ?? placeholder);
}

/** Replace the screen, and move the focus to it so that a screen reader announces it. */
export function showScreen(name, ...children) {
  const screen = document.getElementById("screen");
  screen.dataset.screen = name;
  screen.replaceChildren(...children.filter(Boolean));
  window.scrollTo(0, 0);
  const target = screen.querySelector("[autofocus]") ?? screen.firstElementChild;
  if (!target.hasAttribute("tabindex")) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

/** Show a panel with a button for each of `choices`, and resolve to the index of the one that is pressed. */
export function showPanel(name, title, body, choices = []) {
  return new Promise((resolve) => {
    const buttons = choices.map((label, index) =>
      createButton(label, () => resolve(index), { class: index === 0 && "primary" }),
    );
    const heading = createElement("h1", { autofocus: true }, title);
    const actions = buttons.length > 0 && createElement("div", { class: "actions" }, buttons);
    showScreen(name, createElement("section", { class: "panel" }, heading, body, actions));
  });
}

export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Convert a time of `performance.now()` to milliseconds since 1970 on the system clock. */
export function convertToClockTime(performanceTime) {
  return Date.now() - (performance.now() - performanceTime);
}
