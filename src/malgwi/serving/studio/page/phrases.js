// The grammar editor and the model selector.

import { getElement, createElement, replaceChildrenKeepingFocus, setText, showToast } from "./dom.js";
import { t } from "./language.js";
import {
  addRenderer,
  formatError,
  formatMessage,
  prepareRecognizer,
  requestStateChange,
  withErrorToast,
  store,
  updateStore,
} from "./store.js";

const SAVE_DEBOUNCE_MS = 400;
const editor = getElement("grammar");
let timer,
  pendingSave = Promise.resolve();

// The draft is editor text that the server has not received yet. It outlives the tab.
const getDraftKey = () => `draft ${store.state.directory}`;
const getDraft = () => localStorage.getItem(getDraftKey());

/** Resolves once the server has saved the editor's text. */
export function saveGrammar() {
  clearTimeout(timer);
  return (pendingSave = pendingSave
    .catch(() => {})
    .then(async () => {
      const text = getDraft();
      if (text === null) return;
      await requestStateChange("PUT", "grammar", text);
      if (getDraft() === text) localStorage.removeItem(getDraftKey());
      prepareRecognizer();
    }));
}

function handleEdit() {
  localStorage.setItem(getDraftKey(), editor.value);
  clearTimeout(timer);
  timer = setTimeout(withErrorToast(saveGrammar), SAVE_DEBOUNCE_MS);
  updateStore();
}

function replaceText(text) {
  editor.value = text;
  editor.focus();
  handleEdit();
}

/** The file may have been edited since the draft was typed, so its text remains available. */
function announceDraft(savedText) {
  if ((getDraft() ?? savedText) === savedText) return;
  showToast(t("draft_restored"), { action: { label: t("undo"), run: () => replaceText(savedText) } });
}

editor.addEventListener("input", handleEdit);
for (const button of getElement("examples").children) {
  button.addEventListener("click", () => replaceText(t(button.value)));
}
getElement("retry").addEventListener("click", prepareRecognizer);

getElement("go-to-line").addEventListener("click", ({ target }) => {
  const lines = editor.value.split("\n").slice(0, target.value),
    end = lines.join("\n").length;
  const start = end - lines.at(-1).length;
  // Browsers scroll to the caret when a text area gains the focus, but not to a selection.
  editor.blur();
  editor.setSelectionRange(start, start);
  editor.focus();
  editor.setSelectionRange(start, end);
});

export const getModelTitle = (name) =>
  name === "trained" ? t("trained") : (store.state.models.find((model) => model.name === name)?.title ?? name);

const selectModel = withErrorToast((name) => requestStateChange("PUT", `model/${name}`));

function getStatus({ state: { grammar, selected }, recognizerStatus, download, offline }) {
  if (getDraft() !== null) return offline ? [t("draft_kept"), "warning"] : [t("saving"), "busy"];
  if (grammar.error) return [formatMessage(grammar.error, "grammar_invalid"), "error"];
  if (download) return [t("downloading", ...[download.done, download.total].map(toMegabytes)), "busy"];
  const error = recognizerStatus?.error;
  if (!grammar.text.trim() && error?.code !== "download_failed") return ["", ""];
  if (!recognizerStatus) return [t("preparing"), "busy"];
  if (selected.startsWith("en") && /[가-힣]/.test(grammar.text)) return [t("choose_ko"), "warning"];
  return error ? [formatError(error, "model_unusable"), "error"] : [t("ready"), "success"];
}

const toMegabytes = (bytes) => Math.round(bytes / 1e6);

const describeGrammar = ({ phrases, is_template: isTemplate }) =>
  phrases === null ? "" : phrases ? t("phrase_count", phrases) : isTemplate ? "Home Assistant" : "JSGF";

addRenderer(({ state, recognizerStatus, download }) => {
  const { grammar, models, selected } = state;
  if (editor.disabled) announceDraft(grammar.text); // the first render
  // The server normalizes Hangul to NFC, which must not move the caret.
  const text = getDraft() ?? grammar.text;
  if (editor.value.normalize() !== text.normalize()) editor.value = text;
  editor.disabled = false;
  editor.placeholder = t("placeholder");
  editor.classList.toggle("code", grammar.phrases === 0 || text.startsWith("#JSGF"));
  getElement("examples").hidden = Boolean(text.trim());
  setText("grammar-kind", describeGrammar(grammar));
  const [message, severity] = getStatus(store);
  setText("grammar-status", message, `status ${severity}`);
  const hasDownloadFailed = recognizerStatus?.error?.code === "download_failed";
  editor.ariaInvalid = severity === "error" && !hasDownloadFailed;
  getElement("retry").hidden = !hasDownloadFailed;
  Object.assign(getElement("download-progress"), { hidden: !download, value: download?.done / download?.total || 0 });
  const [, line] = grammar.error?.match(/^grammar\.txt, line (\d+)/) ?? [];
  Object.assign(getElement("go-to-line"), { hidden: !line, value: line, textContent: t("go_to_line", line) });
  replaceChildrenKeepingFocus(
    getElement("models"),
    models.map(({ name }) =>
      createElement(
        "button",
        { "data-key": `model ${name}`, "aria-pressed": String(name === selected), onclick: () => selectModel(name) },
        getModelTitle(name),
      ),
    ),
  );
  setText("model-hint", t(`model_${selected}`) ?? "");
});
