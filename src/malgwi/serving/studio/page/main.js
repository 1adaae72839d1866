// Entry point: initializes the page and synchronizes it with the server.

import { getElement, setText } from "./dom.js";
import { setLanguage, t, translatePage } from "./language.js";
import { stopCapture } from "./microphone.js";
import { flushOutbox } from "./outbox.js";
import { saveGrammar } from "./phrases.js";
import { toggleSpeechInput } from "./recognition.js";
import {
  addRenderer,
  isConnectionError,
  prepareRecognizer,
  refreshState,
  withErrorToast,
  store,
  updateStore,
} from "./store.js";
import { saveThreshold } from "./threshold.js";
import "./recordings.js";
import "./training.js";

const RETRY_MS = 2000;
let isSyncing = false;

/** Resynchronizes, because files may have changed on disk and the server may have been offline. */
const syncWithServer = withErrorToast(async () => {
  if (isSyncing) return;
  isSyncing = true;
  try {
    const serializeConfig = ({ offline, state }) =>
      JSON.stringify([offline, state?.grammar, state?.threshold]);
    const previousConfig = serializeConfig(store);
    await refreshState();
    if (serializeConfig(store) !== previousConfig) prepareRecognizer();
    await flushOutbox();
    await saveGrammar();
    await saveThreshold();
  } catch (error) {
    if (!isConnectionError(error)) throw error; // the banner reports the offline state
  } finally {
    isSyncing = false;
  }
});

addRenderer(({ state }) => setText("limits", t("limits", state.limits)));

for (const button of getElement("languages").children)
  button.addEventListener("click", () => (setLanguage(button.value), updateStore()));

addEventListener("keydown", (event) => {
  if (event.key === "Escape") stopCapture();
  const { top, bottom } = getElement("speak").getBoundingClientRect(),
    isVisible = bottom > 0 && top < innerHeight;
  if (event.key === " " && event.target === document.body && isVisible && store.state) {
    event.preventDefault();
    if (!event.repeat) toggleSpeechInput();
  }
});
addEventListener("focus", syncWithServer);
setInterval(() => store.offline && syncWithServer(), RETRY_MS);

translatePage();
syncWithServer();
