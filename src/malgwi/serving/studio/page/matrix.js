// The confusion matrix and the list of errors at a given threshold.

import {
  getElement,
  createElement,
  formatPercent,
  formatRate,
  formatWildcards,
  replaceChildrenKeepingFocus,
  setText,
} from "./dom.js";
import { t } from "./language.js";
import { recognizeRecording } from "./recognition.js";
import { formatMessage, store } from "./store.js";

const MAX_PHRASES = 40,
  MAX_ERRORS = 8;
const MAX_COLUMN_LABEL_LENGTH = 12; // characters; columns of longer phrases are labeled by number

export function showMatrix(report, threshold) {
  // `accepted` is the hypothesis if it reaches the threshold, else "". The report uses the keys stored in studio.json.
  const trials = (report?.trials ?? []).map(
    ({ take: recordingId, said: reference, heard: hypothesis, confidence }) => ({
      recordingId,
      reference,
      hypothesis: formatWildcards(hypothesis),
      confidence,
      accepted: confidence >= threshold ? formatWildcards(hypothesis) : "",
    }),
  );
  const errors = trials.filter(({ reference, accepted }) => reference !== accepted),
    positiveTrials = trials.filter(({ reference }) => reference);
  const allPhrases = [
    ...new Set([...trials.map(({ reference }) => reference), ...trials.map(({ hypothesis }) => hypothesis)]),
  ].filter(Boolean);
  const order = new Map(report?.phrases.map((phrase, index) => [phrase, index]));
  const phrasesByPriority = new Set([
    ...errors.flatMap(({ reference, accepted }) => [reference, accepted]).filter(Boolean),
    ...allPhrases,
  ]);
  const phrases = [...phrasesByPriority]
    .slice(0, MAX_PHRASES)
    .sort((a, b) => (order.get(a) ?? order.size) - (order.get(b) ?? order.size) || a.localeCompare(b));

  const hintKey = !report
    ? "matrix_none"
    : !trials.length
      ? "matrix_few"
      : report.method === "check"
        ? "matrix_checked"
        : "matrix_held_out";
  const usesCustomModel = trials.length && report.start === "own" && report.method !== "train";
  const hints = [
    t(hintKey, trials.length),
    usesCustomModel && t("matrix_custom_model"),
    allPhrases.length > MAX_PHRASES && t("matrix_truncated", MAX_PHRASES),
  ];
  setText("matrix-hint", hints.filter(Boolean).join(" "));
  setText(
    "accuracy",
    positiveTrials.length
      ? t(
          "accuracy",
          formatRate(
            positiveTrials.filter(({ reference, hypothesis }) => reference === hypothesis).length /
              positiveTrials.length,
          ),
        )
      : "",
  );
  getElement("stale").hidden = !report?.stale;
  getElement("matrix-box").hidden = !trials.length;
  getElement("matrix-legend").hidden = !trials.some(({ hypothesis, accepted }) => hypothesis && !accepted);
  getElement("matrix").replaceChildren(...(trials.length ? createTable(phrases, trials) : []));
  getElement("errors-box").hidden = !errors.length;
  errors.sort((a, b) => Boolean(b.accepted) - Boolean(a.accepted) || a.confidence - b.confidence);
  replaceChildrenKeepingFocus(getElement("errors"), errors.slice(0, MAX_ERRORS).map(createErrorItem));
  const notes = (report?.notes ?? []).map((note) => formatMessage(note, "recording_unusable"));
  getElement("notes").replaceChildren(...notes.map((note) => createElement("li", {}, note)));
}

function createTable(phrases, trials) {
  const hasTextLabels = phrases.length <= 8 && phrases.every((phrase) => phrase.length <= MAX_COLUMN_LABEL_LENGTH);
  const rows = [...phrases, ""].map((reference, index) => {
    const rowTrials = trials.filter((trial) => trial.reference === reference);
    const cells = [...phrases, ""].map((accepted) => {
      const count = rowTrials.filter((trial) => trial.accepted === accepted).length;
      const belowThresholdCount = accepted
        ? rowTrials.filter((trial) => trial.hypothesis === accepted).length - count
        : 0;
      const severity = reference === accepted ? "success" : accepted ? "error" : "warning";
      const title = `${reference || t("other")} → ${accepted || t("not_accepted")}`;
      return createElement(
        "td",
        { title, class: count ? severity : "", "--fraction": count && count / rowTrials.length },
        count || "",
        belowThresholdCount > 0 && createElement("small", {}, `(${belowThresholdCount})`),
      );
    });
    const name = [reference && !hasTextLabels && createElement("small", {}, index + 1), reference || t("other")];
    return (
      (rowTrials.length > 0 || (reference && !hasTextLabels)) &&
      createElement("tr", {}, createElement("th", { scope: "row", title: reference }, name), cells)
    );
  });
  const columnHeaders = phrases.map((phrase, index) =>
    createElement("th", { scope: "col", title: phrase, "aria-label": phrase }, hasTextLabels ? phrase : index + 1),
  );
  return [
    createElement(
      "thead",
      {},
      createElement(
        "tr",
        {},
        createElement("td", {}, t("matrix_axes")),
        columnHeaders,
        createElement("th", { scope: "col" }, t("not_accepted")),
      ),
    ),
    createElement("tbody", {}, rows.filter(Boolean)),
  ];
}

function createErrorItem({ recordingId, reference, hypothesis, accepted, confidence }) {
  const recording = store.state.rows.flatMap((row) => row.recordings).find(({ id }) => id === recordingId);
  const label = recording
    ? t("recording", recording.phrase || t("other"), recording.name)
    : t("removed_recording", reference || t("other"));
  const outcome = accepted
    ? t("accepted_as", accepted)
    : hypothesis === reference
      ? t("correct_below_threshold")
      : hypothesis
        ? t("rejected_as", hypothesis)
        : t("no_hypothesis");
  return createElement(
    "li",
    {},
    createElement(
      "button",
      {
        "data-key": `error ${recordingId}`,
        title: t("inspect"),
        disabled: !recording,
        onclick: () => recognizeRecording(recordingId),
      },
      createElement("b", {}, label),
      createElement("span", { class: accepted ? "error" : "warning" }, outcome),
      createElement("small", {}, formatPercent(confidence)),
    ),
  );
}
