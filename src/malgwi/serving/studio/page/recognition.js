// Recognition of speech input, and the display of its result.

import {
  getElement,
  chooseFiles,
  createElement,
  createIcon,
  formatPercent,
  formatWildcards,
  togglePlayback,
  setText,
} from "./dom.js";
import { hasTranslation, t } from "./language.js";
import { convertFileToWav, captureUtterance, stopCapture } from "./microphone.js";
import { saveGrammar } from "./phrases.js";
import { drawLevels, drawSpectrogram } from "./spectrogram.js";
import { sendRequest, formatError, addRenderer, store, updateStore } from "./store.js";
import { getMediaUrl } from "./token.js";

const SEVERITY_BY_DECISION = { accept: "success", confirm: "warning", reject: "error" };
const MIN_PLAUSIBLE_CONFIDENCE = 0.5; // from here on, the best hypothesis is more likely correct than not

let utterance = null; // {path, body, url}: the last utterance's API path, request body and playback URL
let response = null; // {result, spectrogram, thresholds, is_silent}, {error, fileName}, or {pending}
let responseStatus = null; // the `recognizerStatus` that `response` was computed with

async function recognizeUtterance(newUtterance) {
  if (utterance && utterance !== newUtterance) URL.revokeObjectURL(utterance.url);
  const pendingResponse = (response = { pending: true });
  utterance = newUtterance;
  updateStore();
  let newResponse,
    { recognizerStatus } = store;
  try {
    await saveGrammar();
    recognizerStatus = store.recognizerStatus;
    const json = await (await sendRequest("POST", newUtterance.path, newUtterance.body)).text();
    newResponse = JSON.parse(json, (_, value) => (typeof value === "string" ? formatWildcards(value) : value));
  } catch (error) {
    newResponse = { error, fileName: newUtterance.fileName };
  }
  if (response !== pendingResponse) return;
  [response, responseStatus] = [newResponse, recognizerStatus];
  drawResult();
  updateStore();
}

function drawResult() {
  if (!response?.result) return drawLevels([]);
  const { accept, reject } = response.thresholds;
  drawSpectrogram(response.spectrogram, response.result.words, (confidence) =>
    confidence >= accept ? "success" : confidence >= reject ? "warning" : "error",
  );
}

const recognizeWav = (wav, fileName) =>
  recognizeUtterance({ path: "recognize", body: wav, url: URL.createObjectURL(wav), fileName });

/** Replaces the previous result, which would otherwise look like that of the failed input. */
function showInputError(error, fileName) {
  if (utterance) URL.revokeObjectURL(utterance.url);
  [utterance, response] = [null, { error, fileName }];
  drawResult();
  updateStore();
}

export function recognizeRecording(id) {
  getElement("try").scrollIntoView();
  getElement("replay").hidden = false;
  getElement("replay").focus({ preventScroll: true });
  return recognizeUtterance({ path: `recordings/${id}/recognize`, url: getMediaUrl(`recordings/${id}/audio`) });
}

export async function toggleSpeechInput() {
  if (stopCapture()) return;
  try {
    const wav = await captureUtterance("speak", { onBlock: drawLevels });
    if (wav) await recognizeWav(wav);
    else drawResult();
  } catch (error) {
    showInputError(error);
  }
}

getElement("speak").addEventListener("click", toggleSpeechInput);
getElement("replay").addEventListener("click", () => togglePlayback(utterance.url, getElement("replay")));
getElement("try-file").addEventListener("click", () =>
  chooseFiles(false, async ([file]) => {
    try {
      if (file) await recognizeWav(await convertFileToWav(file), file.name);
    } catch (error) {
      showInputError(error, file.name);
    }
  }),
);

function describeReason({ result: { decision, confidence, reason, alternatives }, is_silent: isSilent }) {
  // The recognizer also reports no_speech for speech that is too short for every phrase.
  if (reason === "no_speech") return t(isSilent ? "reason_silent" : "reason_no_phrase");
  const isPlausible = decision === "confirm" || confidence >= MIN_PLAUSIBLE_CONFIDENCE;
  if (reason === "out_of_vocabulary" ? isPlausible : reason === "ambiguous" && alternatives.length < 2)
    return t("reason_uncertain");
  return reason && t(hasTranslation(`reason_${reason}`) ? `reason_${reason}` : "reason_uncertain");
}

/** Returns [decision label, main text, explanation, CSS class]. */
function describeResult({ activeCapture, state }) {
  if (activeCapture?.key === "speak")
    return ["", t(activeCapture.live ? "listening" : "opening"), t("listening_hint"), "idle"];
  if (!response) return ["", t("say_something"), t(state.grammar.text.trim() ? "speak_hint" : "type_first"), "idle"];
  if (response.pending) return ["", t("recognizing"), "", "idle"];
  if (response.error) {
    const message = [response.fileName, formatError(response.error)].filter(Boolean).join(": ");
    return ["", t("recognition_failed"), message, "idle"];
  }
  const { decision, confidence, alternatives } = response.result,
    [best] = alternatives;
  const explanation = [
    describeReason(response),
    best && t(decision === "accept" ? "above" : "below", formatPercent(response.thresholds.accept)),
  ];
  const label = t(decision) + (best ? ` · ${formatPercent(confidence)}` : "");
  return [
    label,
    best?.text ?? t("no_hypothesis"),
    explanation.filter(Boolean).join(" "),
    SEVERITY_BY_DECISION[decision],
  ];
}

function showDetails(alternatives) {
  const { intent, slots, values } = alternatives[0];
  const parses = alternatives.map((alternative) =>
    JSON.stringify([alternative.intent, alternative.slots, alternative.values]),
  );
  getElement("alternatives").replaceChildren(
    ...alternatives.map(({ text, confidence }, rank) => {
      // With slots, the confidence is that of the semantic parse, which several hypotheses may share.
      const hasSameParse = rank && Object.keys(slots).length && parses[rank] === parses[0];
      const confidenceCell = hasSameParse
        ? createElement("small", {}, t("same_parse"))
        : [createElement("i"), createElement("b", {}, formatPercent(confidence))];
      return createElement("li", { "--fraction": confidence }, createElement("span", {}, text), confidenceCell);
    }),
  );
  const pairs = Object.entries(slots).map(([name, words]) => {
    const [spokenText, value] = [words, values[name] ?? words].map((slotValue) => [slotValue].flat().join(", "));
    return [name, spokenText === value ? spokenText : `${spokenText} → ${value}`];
  });
  getElement("meaning-box").hidden = !intent;
  getElement("meaning").replaceChildren(
    ...[[t("intent"), intent], ...pairs].map(([name, value]) =>
      createElement("div", {}, createElement("dt", {}, name), createElement("dd", {}, value)),
    ),
  );
}

addRenderer(({ activeCapture, recognizerStatus }) => {
  const isCapturing = activeCapture?.key === "speak",
    button = getElement("speak");
  button.replaceChildren(createIcon(isCapturing ? "stop" : "mic"));
  button.ariaLabel = button.title = t(isCapturing ? "stop" : "speak");
  button.classList.toggle("live", isCapturing && activeCapture.live);
  const [label, text, explanation, severity] = describeResult(store);
  setText("decision", label);
  setText("hypothesis", text);
  setText("explanation", explanation);
  getElement("result").className = severity;
  getElement("replay").hidden = !utterance;
  const { alternatives = [], decision, doubt } = (!isCapturing && response?.result) || {};
  getElement("nearest").hidden = !alternatives.length || decision === "accept";
  setText("doubt", doubt ? t(`doubt_${doubt.kind}`, doubt) : "");
  getElement("details").hidden = !alternatives.length;
  if (alternatives.length) showDetails(alternatives);
  // Decode the same audio again after the grammar, the model or the threshold has changed.
  if (
    utterance &&
    !isCapturing &&
    !response.pending &&
    recognizerStatus &&
    recognizerStatus !== responseStatus &&
    !store.offline
  ) {
    responseStatus = recognizerStatus;
    queueMicrotask(() => recognizeUtterance(utterance));
  }
});

new ResizeObserver(() => response?.result || store.activeCapture || drawResult()).observe(
  getElement("spectrogram-panel"),
);
