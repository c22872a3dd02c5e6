// Requests to the server. Every request may be repeated safely, so failures of the network are retried.

import { sleep } from "./dom.js";

const IDLE_TIMEOUT_MS = 30_000;
const MAX_RETRY_DELAY_MS = 4000;

export class ApiError extends Error {
  constructor(code) {
    super(code);
    this.code = code;
  }
}

export class Api {
  token = "";

  async requestJson(method, path, body) {
    return JSON.parse(await (await this.requestBlob(method, path, body)).text());
  }

  /** Resolve to the whole response body. Reject with an ApiError only if the server refuses the request. */
  async requestBlob(method, path, body) {
    const banner = document.getElementById("connection");
    for (let attempt = 0; ; attempt += 1) {
      const response = await this.#fetchWhole(method, path, body).catch(() => null);
      if (response && response.status < 500 && response.status !== 429) {
        banner.hidden = true;
        if (response.status < 400) return response.blob;
        const code = await response.blob.text().then(JSON.parse).then(({ error }) => error, () => "invalid_request");
        throw new ApiError(code);
      }
      banner.hidden = attempt === 0;
      await sleep(Math.min(250 * 2 ** attempt, MAX_RETRY_DELAY_MS) * (0.5 + Math.random()));
    }
  }

  /** Abort a transfer that makes no progress, however long a slow one takes. */
  async #fetchWhole(method, path, body) {
    const controller = new AbortController();
    let timer;
    const restartTimer = () => {
      clearTimeout(timer);
      timer = setTimeout(() => controller.abort(), IDLE_TIMEOUT_MS);
    };
    try {
      restartTimer();
      const headers = { authorization: `Bearer ${this.token}`, "content-type": "application/json" };
      const options = { method, headers, body: body && JSON.stringify(body), signal: controller.signal };
      const response = await fetch(`api/${path}`, options);
      const reader = response.body.getReader();
      const chunks = [];
      for (let result = await reader.read(); !result.done; result = await reader.read()) {
        chunks.push(result.value);
        restartTimer();
      }
      return { status: response.status, blob: new Blob(chunks, { type: response.headers.get("content-type") }) };
    } finally {
      clearTimeout(timer);
    }
  }
}
