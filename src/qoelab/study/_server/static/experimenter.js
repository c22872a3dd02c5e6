// The experimenter's page. Its secret is in the URL's fragment, which a browser sends to no server or proxy log.

import { Api } from "./api.js";
import { createElement, sleep } from "./dom.js";

const REFRESH_INTERVAL_MS = 5000;

function createTable({ headings, rows }) {
  const createRow = (cells, tag) => createElement("tr", {}, cells.map((cell) => createElement(tag, {}, cell)));
  const head = createElement("thead", {}, createRow(headings, "th"));
  const body = createElement("tbody", {}, rows.map((row) => createRow(row, "td")));
  return createElement("div", { class: "table" }, createElement("table", {}, head, body));
}

function createDashboard(dashboard) {
  const counts = {
    "Completed and usable": `${dashboard.usable} of ${dashboard.planned}`,
    "In progress": dashboard.active,
    Abandoned: dashboard.abandoned,
    "Failed screening": dashboard.excluded,
  };
  const terms = Object.entries(counts).map(([label, count]) =>
    createElement("div", {}, createElement("dt", {}, label), createElement("dd", {}, String(count))),
  );
  return [
    createElement("h1", {}, dashboard.title),
    createElement("progress", { value: dashboard.usable, max: dashboard.planned, "aria-label": "Usable sessions" }),
    createElement("dl", {}, terms),
    createElement("h2", {}, "Participants"),
    createTable(dashboard.participants),
    createElement("h2", {}, "Current scores"),
    createElement("p", {}, dashboard.conclusion),
    createTable(dashboard.scores),
  ];
}

const screen = document.getElementById("screen");
const api = new Api();
api.token = location.hash.slice(1);
try {
  for (let previousText = ""; ; await sleep(REFRESH_INTERVAL_MS)) {
    const dashboard = await api.requestJson("GET", "dashboard");
    const text = JSON.stringify(dashboard);
    if (text !== previousText) screen.replaceChildren(...createDashboard(dashboard));
    previousText = text;
  }
} catch {
  screen.replaceChildren(createElement("p", {}, "This page needs its secret. Open the address that the server printed."));
}
