// Starting a training or evaluation job, and polling its progress.

import { getElement, formatPercent, formatRate, setText } from "./dom.js";
import { hasTranslation, t } from "./language.js";
import { saveGrammar, getModelTitle } from "./phrases.js";
import {
  requestJson,
  requestStateChange,
  addRenderer,
  formatMessage,
  refreshState,
  withErrorToast,
  store,
  updateStore,
} from "./store.js";

const POLL_MS = 300;
const RECOMMENDED_RECORDING_COUNT = 3;

const getMethod = () => getElement("methods").querySelector(":checked").value;
const isRunning = (job) => job?.status === "running";
let isPolling = false;

async function pollJob() {
  isPolling = true;
  try {
    while (isRunning(store.state.job)) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      const { job } = await requestJson("GET", "job");
      if (isRunning(job)) showJob((store.state.job = job));
      else await refreshState();
    }
  } catch {
    // The server is offline. Polling resumes with its next state.
  } finally {
    isPolling = false;
  }
}

getElement("methods").addEventListener("change", () => updateStore());
getElement("start-job").addEventListener(
  "click",
  withErrorToast(async ({ detail: clicks }) => {
    if (clicks > 1) return; // a double click would cancel what it began
    if (isRunning(store.state.job)) return requestStateChange("DELETE", "job");
    await saveGrammar();
    await requestStateChange("POST", `job/${getMethod()}`);
  }),
);

function getAdvice({ rows, grammar }) {
  const phraseRows = rows.filter((row) => row.phrase),
    countRows = (predicate) => phraseRows.filter(predicate).length;
  if (!countRows((row) => row.recordings.length)) return t("advice_record");
  const unrecordedCount = countRows((row) => row.in_grammar && !row.recordings.length),
    sparseCount = countRows((row) => row.recordings.length && row.recordings.length < RECOMMENDED_RECORDING_COUNT);
  if (getMethod() !== "train") return "";
  return unrecordedCount && grammar.phrases
    ? t("advice_unrecorded", unrecordedCount)
    : sparseCount
      ? t("advice_few", sparseCount, RECOMMENDED_RECORDING_COUNT)
      : "";
}

function showJob(job) {
  getElement("progress-box").hidden = !isRunning(job) && job?.status !== "done";
  if (!job) return setText("job-status", "", "status");
  const step = hasTranslation(`step ${job.step}`) ? t(`step ${job.step}`) : t("other_step", job.step);
  const parts = [
    job.method !== "check" && t("round", job.round, job.rounds - 1),
    job.total && `${step} ${job.done}/${job.total}`,
  ];
  getElement("progress").value = job.fraction ?? 0;
  setText("progress-percent", formatPercent(job.fraction ?? 0));
  setText("step", isRunning(job) ? parts.filter(Boolean).join(" · ") : "");
  const [message, severity] = describeOutcome(job);
  setText("job-status", message, `status ${severity}`);
}

function describeOutcome({ status, method, error }) {
  if (status === "running") return ["", ""];
  if (status === "failed") return [`${t("failed")} ${formatMessage(error, "training_failed")}`, "error"];
  if (status !== "done") return [t(status), "warning"];
  if (method === "check") return [t("checked"), "success"];
  const { selected, threshold } = store.state;
  const thresholdNote = selected === "trained" && threshold !== null ? t("threshold_kept", formatRate(threshold)) : "";
  return [`${t("trained_now")} ${thresholdNote}`.trim(), "success"];
}

addRenderer(({ state, offline }) => {
  const running = isRunning(state.job);
  for (const input of getElement("methods").elements)
    input.nextSibling.textContent = t(`method_${input.value}`, getModelTitle(state.base));
  getElement("methods").disabled = running;
  setText("advice", getAdvice(state));
  setText("start-job", t(running ? "cancel" : `begin_${getMethod()}`), running ? "wide" : "primary wide");
  showJob(state.job);
  if (running && !isPolling && !offline) pollJob();
});
