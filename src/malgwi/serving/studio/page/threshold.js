// The threshold slider, its operating point on the DET curve, and the model download.

import { getElement, createElement, formatPercent, formatRate, createSvgElement, setText } from "./dom.js";
import { t } from "./language.js";
import { showMatrix } from "./matrix.js";
import { getModelTitle, saveGrammar } from "./phrases.js";
import {
  addRenderer,
  enqueueRequest,
  isConnectionError,
  prepareRecognizer,
  refreshState,
  requestStateChange,
  sendRequest,
  store,
  withErrorToast,
} from "./store.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [48, 326, 10, 182]; // of the plot, in the units of its viewBox
const AXIS_TICKS = [0, 0.05, 0.25, 0.5, 1];
const slider = getElement("threshold"),
  plot = getElement("curve");
let edit = null; // {model, value}: a threshold that the server has not saved yet; "" is the model's default
let loaded = null; // the last `recognizerStatus` that had thresholds

/** The threshold that the page shows and that a download holds. Undefined until the selected model has loaded. */
function getThreshold() {
  const { selected, model_key: key, threshold } = store.state;
  if (loaded?.model_key !== key) return undefined;
  return edit?.model === selected && edit.value !== "" ? Number(edit.value) : (threshold ?? loaded.accept);
}

// Square-root axes expand the low error rates, which matter most.
const scaleX = (fraction) => LEFT + Math.sqrt(fraction) * (RIGHT - LEFT);
const scaleY = (fraction) => BOTTOM - Math.sqrt(fraction) * (BOTTOM - TOP);

function getOperatingPoint(curve, threshold) {
  const [, misses, falseAccepts] = curve.find(([limit]) => limit >= threshold);
  return { misses, falseAccepts };
}

function drawCurve(curve, point) {
  const line = curve?.map(([, misses, falseAccepts]) => `${scaleX(falseAccepts)},${scaleY(misses)}`).join(" ");
  plot.replaceChildren(
    ...AXIS_TICKS.flatMap((tick) => [
      createSvgElement("path", {
        class: "grid",
        d: `M${scaleX(tick)} ${TOP}V${BOTTOM}M${LEFT} ${scaleY(tick)}H${RIGHT}`,
      }),
      createSvgElement("text", { x: scaleX(tick), y: BOTTOM + 16, "text-anchor": "middle" }, formatPercent(tick)),
      createSvgElement("text", { x: LEFT - 8, y: scaleY(tick) + 3, "text-anchor": "end" }, formatPercent(tick)),
    ]),
    createSvgElement(
      "text",
      { class: "axis", x: (LEFT + RIGHT) / 2, y: BOTTOM + 34, "text-anchor": "middle" },
      t("false_accepts"),
    ),
    createSvgElement(
      "text",
      { class: "axis", transform: `translate(11 ${(TOP + BOTTOM) / 2}) rotate(-90)`, "text-anchor": "middle" },
      t("misses"),
    ),
    ...(curve
      ? [
          createSvgElement("polygon", { points: `${scaleX(0)},${scaleY(0)} ${line}` }),
          createSvgElement("polyline", { points: line }),
          createSvgElement("circle", { cx: scaleX(point.falseAccepts), cy: scaleY(point.misses), r: 6.5 }),
        ]
      : []),
  );
}

function showThreshold(threshold) {
  const { report } = store.state,
    curve = report?.curve,
    point = curve && getOperatingPoint(curve, threshold);
  setText("threshold-value", formatRate(threshold));
  slider.ariaValueText = formatRate(threshold);
  setText(
    "curve-hint",
    [
      t("threshold_hint"),
      report?.trials.length && !curve ? t("curve_none") : report?.withheld ? t("curve_simulated_negatives") : "",
    ].join(" "),
  );
  setText("misses", point ? formatRate(point.misses) : "–");
  setText("false-accepts", point ? formatRate(point.falseAccepts) : "–");
  plot.classList.toggle("filled", Boolean(curve));
  drawCurve(curve, point);
  showMatrix(report, threshold);
}

/** If the server is offline, the edit is kept for the next synchronization. */
export async function saveThreshold() {
  const savedEdit = edit;
  if (!savedEdit) return;
  try {
    await requestStateChange("PUT", `threshold?${new URLSearchParams({ model: savedEdit.model })}`, savedEdit.value);
  } catch (error) {
    if (isConnectionError(error)) return;
    throw error;
  }
  if (edit === savedEdit) edit = null;
  prepareRecognizer();
}

function editThreshold(value) {
  edit = { model: store.state.selected, value };
}

function handleSliderInput() {
  editThreshold(slider.value);
  showThreshold(slider.valueAsNumber);
}

/** Selects the operating point nearest to the pointer. Of the thresholds that give it, the middle one generalizes best. */
function handleDrag(event) {
  const curve = store.state.report?.curve;
  if (!curve || slider.disabled || !plot.hasPointerCapture(event.pointerId)) return;
  const pointer = new DOMPoint(event.clientX, event.clientY).matrixTransform(plot.getScreenCTM().inverse());
  const distances = Array.from({ length: 101 }, (_, step) => {
    const { misses, falseAccepts } = getOperatingPoint(curve, step / 100);
    return Math.hypot(scaleX(falseAccepts) - pointer.x, scaleY(misses) - pointer.y);
  });
  const minDistance = Math.min(...distances);
  slider.value = Math.round((distances.indexOf(minDistance) + distances.lastIndexOf(minDistance)) / 2) / 100;
  handleSliderInput();
}

slider.addEventListener("input", handleSliderInput);
slider.addEventListener("change", withErrorToast(saveThreshold));
plot.addEventListener("pointerdown", (event) => (plot.setPointerCapture(event.pointerId), handleDrag(event)));
plot.addEventListener("pointermove", handleDrag);
plot.addEventListener("lostpointercapture", withErrorToast(saveThreshold));
getElement("reset-threshold").addEventListener(
  "click",
  withErrorToast(() => (editThreshold(""), saveThreshold())),
);

/** Names the file after its model. A custom model's file gets another name than the original. */
function getFileName({ selected }) {
  return `${selected === "own" ? `${getModelTitle(selected).replace(/\.malgwi$/, "")}-studio` : selected}.malgwi`;
}

async function downloadModel() {
  // Read what the page shows before any request can change it.
  const query = new URLSearchParams({ key: store.state.model_key, threshold: getThreshold() });
  const [grammarText, fileName] = [getElement("grammar").value, getFileName(store.state)];
  await saveGrammar();
  try {
    const file = await enqueueRequest(async () => (await sendRequest("POST", `download?${query}`, grammarText)).blob());
    const href = URL.createObjectURL(file);
    createElement("a", { href, download: fileName }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    if (error.code === "model_changed") await refreshState().then(prepareRecognizer);
    throw error;
  }
}

getElement("download").addEventListener("click", withErrorToast(downloadModel));

addRenderer(({ state, recognizerStatus }) => {
  if (recognizerStatus?.model_key) loaded = recognizerStatus;
  const threshold = getThreshold(),
    hasGrammarFile = state.grammar.phrases === 0;
  slider.disabled = getElement("download").disabled = threshold === undefined;
  if (!slider.disabled) slider.value = threshold;
  showThreshold(threshold ?? slider.valueAsNumber);
  if (slider.disabled) setText("threshold-value", "");
  setText("download-label", t("download", getModelTitle(state.selected)));
  const hints = [
    state.selected !== "trained" && t("download_untrained"),
    t(hasGrammarFile ? "download_grammar" : "download_phrases"),
  ];
  setText("download-hint", hints.filter(Boolean).join(" "));
  const fileArgument = getFileName(state).replace(/^.*\s.*$/, '"$&"');
  setText("usage", `malgwi listen -m ${fileArgument}${hasGrammarFile ? " --grammar grammar.txt" : ""}`);
});
