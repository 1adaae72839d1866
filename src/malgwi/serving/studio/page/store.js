// The page's copy of the server state, and the requests that change it.

import { getElement, setText, showToast } from "./dom.js";
import { hasTranslation, t } from "./language.js";
import { localizeMessage } from "./messages.js";
import { getToken, settleToken } from "./token.js";

const DOWNLOAD_POLL_MS = 500;

export const store = {
  state: null,
  recognizerStatus: null, // the model's thresholds and any compilation error; null while loading
  download: null, // {done, total} in bytes while the encoder is being downloaded
  offline: null, // "offline" or "unauthorized" while the server cannot be used
  unsentCount: 0, // recordings that only the browser has
  activeCapture: null, // {key, live} while the microphone is open
};

const renderers = [];
export const addRenderer = (renderer) => renderers.push(renderer);

// The banner is not among the renderers, because it must also show before the first state has arrived.
function renderBanner() {
  const { offline, unsentCount } = store;
  const messages = [offline && t(`error_${offline}`), unsentCount && t("unsent", unsentCount)].filter(Boolean);
  setText("banner", messages.join(" "));
  getElement("banner").hidden = !messages.length;
}

export function updateStore(changes = {}) {
  Object.assign(store, changes);
  if (store.state) for (const renderer of renderers) renderer(store);
  renderBanner();
}

/** An error that the page localizes by `code`. Library errors have no code, and are localized by their message. */
export class StudioError extends Error {
  constructor(code, message = code) {
    super(message);
    this.code = code;
  }
}

export const formatMessage = (message, fallbackKey) => localizeMessage(message, fallbackKey, store.state?.directory);

export const formatError = (error, fallbackKey = "request_failed") =>
  hasTranslation(`error_${error.code}`)
    ? t(`error_${error.code}`, store.state?.limits)
    : formatMessage(error.message, fallbackKey);

export const isConnectionError = (error) => error.code === "offline" || error.code === "unauthorized";

export function showFileError(fileName, error) {
  showToast(`${fileName}: ${formatError(error)}`, { action: { label: t("close") }, persistent: true });
}

/** Wraps an event handler so that its errors are shown in a toast. */
export const withErrorToast =
  (action) =>
  async (...args) => {
    try {
      await action(...args);
    } catch (error) {
      showToast(formatError(error));
    }
  };

/** The server refuses the request unless `directory` leads to its own directory. */
export async function sendRequest(method, path, body, directory = store.state?.directory ?? "") {
  const token = getToken();
  const headers = { Authorization: `Bearer ${token}`, "Studio-Folder": encodeURIComponent(directory) };
  const response = await fetch(`api/${path}`, { method, body, headers }).catch(() => null);
  const offline = !response ? "offline" : response.status === 401 ? "unauthorized" : null;
  if (response) settleToken(token, !offline);
  if (store.offline !== offline) updateStore({ offline });
  if (offline) throw new StudioError(offline);
  if (response.ok) return response;
  const { code, error } = await response.json().catch(() => ({ error: `HTTP ${response.status}` }));
  throw new StudioError(code, error);
}

export const requestJson = async (...args) => (await sendRequest(...args)).json();

let queue = Promise.resolve();

/** Serializes requests, so that an older response never overwrites a newer one. */
export function enqueueRequest(action) {
  const result = queue.then(action);
  queue = result.catch(() => {});
  return result;
}

export const requestStateChange = (...args) =>
  enqueueRequest(async () => {
    const previousKey = store.state?.model_key;
    updateStore({ state: await requestJson(...args) });
    if (store.state.model_key !== previousKey) prepareRecognizer(); // also if another tab changed the model
  });
export const refreshState = () => requestStateChange("GET", "state");

let latestPrepareId = 0;

/** Call after the threshold or the grammar has changed. */
export async function prepareRecognizer() {
  const prepareId = ++latestPrepareId;
  updateStore({ recognizerStatus: null, download: null });
  while (prepareId === latestPrepareId) {
    const status = await requestJson("POST", "prepare").catch((error) => ({ error }));
    if (prepareId !== latestPrepareId) return;
    if (!status.download) return updateStore({ recognizerStatus: status, download: null });
    updateStore({ download: status.download });
    await new Promise((resolve) => setTimeout(resolve, DOWNLOAD_POLL_MS));
  }
}
