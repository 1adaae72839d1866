// Capture, playback, relabeling, deletion and restoration of recordings.

import {
  getElement,
  chooseFiles,
  createElement,
  focusByKey,
  createIcon,
  createIconButton,
  togglePlayback,
  replaceChildrenKeepingFocus,
  showToast,
  setText,
} from "./dom.js";
import { t } from "./language.js";
import { convertFileToWav, captureUtterance, stopCapture } from "./microphone.js";
import { queueRecording } from "./outbox.js";
import { requestJson, addRenderer, refreshState, showFileError, withErrorToast, updateStore } from "./store.js";
import { getMediaUrl, getToken } from "./token.js";

const MAX_ROW_RECORDINGS = 12; // per row, until the row is expanded
const MAX_DELETED_RECORDINGS = 200;
const SAVE_INTERVAL_BLOCKS = 15; // audio blocks between saves
const expandedPhrases = new Set();
const sentences = new Set(); // entered for a JSGF grammar, possibly without recordings yet

const getPhraseLabel = (phrase) => phrase || t("other");
const getRecordingLabel = (recording) => t("recording", getPhraseLabel(recording.phrase), recording.name);

const recordPhrase = withErrorToast(async (phrase) => {
  if (stopCapture()) return;
  await queueRecording(phrase, async (save) => {
    const onBlock = (levels, getWav) => levels.length % SAVE_INTERVAL_BLOCKS || save(getWav(), false);
    const wav = await captureUtterance(`record ${phrase}`, { useEndpointing: Boolean(phrase), onBlock });
    if (wav) await save(wav, true);
  });
});

async function addFile(phrase, file) {
  try {
    const wav = await convertFileToWav(file);
    await queueRecording(phrase, (save) => save(wav, true), file.name);
  } catch (error) {
    showFileError(file.name, error);
  }
}

const addFiles = (phrase) =>
  chooseFiles(true, async (files) => {
    for (const file of files) await addFile(phrase, file);
  });

const restoreRecording = withErrorToast(async (recording) => {
  const { id } = await requestJson("POST", `recordings/${recording.id}/restore`);
  await refreshState();
  focusByKey(`play ${id}`);
});

const deleteRecording = withErrorToast(async (recording) => {
  const { id } = await requestJson("DELETE", `recordings/${recording.id}`);
  await refreshState();
  focusByKey(`record ${recording.phrase}`);
  showToast(t("deleted_recording", getRecordingLabel(recording)), {
    key: "undo",
    action: { label: t("undo"), run: () => restoreRecording({ id }) },
  });
});

const relabelRecordings = withErrorToast(async (recordingIds, oldPhrase, phrase) => {
  const path = `recordings/relabel?${new URLSearchParams({ phrase })}`;
  const { ids } = await requestJson("POST", path, recordingIds.join(" ")).finally(refreshState);
  focusByKey(`record ${phrase}`);
  showToast(t("relabeled", ids.length, phrase), {
    key: "undo",
    action: { label: t("undo"), run: () => relabelRecordings(ids, phrase, oldPhrase) },
  });
});

/** Lets the recordings of a renamed phrase follow it. Phrases without recordings are offered first. */
function createRelabelForm({ phrase, recordings }, rows) {
  const targets = rows
    .filter((row) => row.phrase && row.phrase !== phrase && row.in_grammar !== false)
    .toSorted((a, b) => Boolean(a.recordings.length) - Boolean(b.recordings.length));
  if (!targets.length) return null;
  const select = createElement(
    "select",
    { "aria-label": t("relabel_target", phrase), "data-key": `target ${phrase}` },
    targets.map((row) => createElement("option", { value: row.phrase }, row.phrase)),
  );
  const recordingIds = recordings.map(({ id }) => id);
  const onclick = () => relabelRecordings(recordingIds, phrase, select.value);
  const button = createElement("button", { class: "small", "data-key": `relabel ${phrase}`, onclick }, t("relabel"));
  return createElement("div", { class: "relabel" }, select, button);
}

// After the first click of a double click, another recording's button moves under the pointer.
getElement("record").addEventListener(
  "click",
  (event) => event.detail > 1 && event.target.closest("button") && event.stopPropagation(),
  { capture: true },
);

function createChip(recording, action) {
  const onclick = ({ currentTarget }) =>
    togglePlayback(getMediaUrl(`recordings/${recording.id}/audio`), currentTarget);
  const label = t("play", getRecordingLabel(recording));
  return createElement(
    "li",
    { class: "recording" },
    createElement(
      "button",
      { class: "play", "data-key": `play ${recording.id}`, "aria-label": label, title: label, onclick },
      createIcon("play"),
      createElement("img", {
        loading: "lazy",
        src: getMediaUrl(`recordings/${recording.id}/waveform`),
        alt: "",
        width: 45,
        height: 20,
      }),
    ),
    action,
  );
}

function createRow({ phrase, in_grammar: inGrammar, recordings }, rows, { activeCapture, state }) {
  const key = `record ${phrase}`,
    isCapturing = activeCapture?.key === key;
  const visibleRecordings = expandedPhrases.has(phrase) ? recordings : recordings.slice(-MAX_ROW_RECORDINGS);
  const note = isCapturing
    ? t(!activeCapture.live ? "opening" : phrase ? "say_now" : "press_to_stop")
    : !phrase
      ? t("other_hint")
      : !inGrammar && state.grammar.phrases
        ? t("unlisted")
        : "";
  const expandRow = () => (expandedPhrases.add(phrase), updateStore(), focusByKey(`play ${recordings[0].id}`));
  return createElement(
    "li",
    { class: `row ${phrase ? "" : "other"}` },
    createIconButton(isCapturing ? "stop" : "mic", isCapturing ? t("stop") : t("record", getPhraseLabel(phrase)), {
      class: `microphone ${isCapturing && activeCapture.live ? "live" : ""}`,
      "data-key": key,
      onclick: () => recordPhrase(phrase),
    }),
    createElement(
      "div",
      { class: "phrase" },
      createElement("b", {}, getPhraseLabel(phrase)),
      note && createElement("small", {}, note),
    ),
    createElement(
      "ul",
      { class: "recordings" },
      visibleRecordings.length < recordings.length &&
        createElement(
          "li",
          {},
          createElement(
            "button",
            { class: "small", onclick: expandRow },
            `+${recordings.length - visibleRecordings.length}`,
          ),
        ),
      visibleRecordings.map((recording) =>
        createChip(
          recording,
          createIconButton("delete", t("delete", getRecordingLabel(recording)), {
            "data-key": `delete ${recording.id}`,
            onclick: () => deleteRecording(recording),
          }),
        ),
      ),
    ),
    createIconButton("file", t("add_files", getPhraseLabel(phrase)), {
      "data-key": `files ${phrase}`,
      onclick: () => addFiles(phrase),
    }),
    Boolean(phrase) && inGrammar === false && createRelabelForm({ phrase, recordings }, rows),
  );
}

getElement("sentence-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const sentence = getElement("sentence").value.normalize().trim().replace(/\s+/g, " ");
  if (sentence) sentences.add(sentence);
  event.target.reset();
  updateStore();
  focusByKey(`record ${sentence}`);
});

let renderedSnapshot = "";

addRenderer((store) => {
  const { rows, deleted, grammar, directory } = store.state,
    isJsgf = grammar.phrases === 0;
  const added = [...(isJsgf ? sentences : [])].filter((phrase) => !rows.some((row) => row.phrase === phrase));
  const allRows = [...rows.slice(0, -1), ...added.map((phrase) => ({ phrase, recordings: [] })), rows.at(-1)];
  getElement("sentence-form").hidden = !isJsgf;
  setText(
    "recording-count",
    t(
      "recording_count",
      rows.reduce((sum, { recordings }) => sum + recordings.length, 0),
    ),
  );
  setText("directory", directory);
  // Skip an unchanged render: a button that is replaced between press and release gets no click event.
  if (
    renderedSnapshot ===
    (renderedSnapshot = JSON.stringify([
      allRows,
      deleted,
      isJsgf,
      store.activeCapture,
      [...expandedPhrases],
      t("other"),
      getToken(),
    ]))
  )
    return;
  replaceChildrenKeepingFocus(
    getElement("rows"),
    allRows.map((row) => createRow(row, allRows, store)),
  );
  getElement("deleted-box").hidden = !deleted.length;
  setText("deleted-title", t("deleted", deleted.length));
  replaceChildrenKeepingFocus(
    getElement("deleted"),
    deleted
      .slice(0, MAX_DELETED_RECORDINGS)
      .map((recording) =>
        createChip(
          recording,
          createElement(
            "button",
            {
              class: "restore",
              "aria-label": t("restore", getRecordingLabel(recording)),
              "data-key": `restore ${recording.id}`,
              onclick: () => restoreRecording(recording),
            },
            getRecordingLabel(recording),
            createIcon("restore"),
          ),
        ),
      ),
  );
});
