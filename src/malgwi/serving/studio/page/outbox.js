// Recordings are queued in IndexedDB until the server has written them, so that a reload or a crash loses none.

import { showToast } from "./dom.js";
import { t } from "./language.js";
import { requestJson, formatError, isConnectionError, refreshState, showFileError, store, updateStore } from "./store.js";

const PERMANENT_ERROR_CODES = ["bad_audio", "long_audio", "too_large", "no_words", "long_phrase"]; // a retry would fail again

const awaitRequest = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });

// Browsers hold existing data under this store name and the entry keys {id, folder, phrase, wav, whole, fileName}.
const STORE_NAME = "takes";
const openRequest = indexedDB.open("malgwi-studio");
openRequest.onupgradeneeded = () => openRequest.result.createObjectStore(STORE_NAME, { keyPath: "id" });
const database = awaitRequest(openRequest);
const memoryQueue = new Map(); // fallback for when IndexedDB is full or unavailable

async function runTransaction(action) {
  const transaction = (await database).transaction(STORE_NAME, "readwrite");
  const request = action(transaction.objectStore(STORE_NAME));
  await awaitRequest(transaction);
  return request.result;
}

/** Runs `produce(save)`, which calls `save(wav, isComplete)` as the recording grows. A lock excludes other tabs meanwhile. */
export async function queueRecording(phrase, produce, fileName) {
  // Validate the phrase before the user speaks. If the server is offline, the recording is queued.
  await requestJson("GET", `validate-phrase?${new URLSearchParams({ phrase })}`).catch((error) => {
    if (!isConnectionError(error)) throw error;
  });
  const id = `${Date.now()} ${crypto.randomUUID()}`;
  await navigator.locks.request(id, () =>
    produce((wav, isComplete) => {
      const recording = { id, folder: store.state.directory, phrase, wav, whole: isComplete, fileName };
      return runTransaction((objectStore) => objectStore.put(recording)).catch(() => memoryQueue.set(id, recording));
    }),
  );
  await flushOutbox();
}

async function listPendingRecordings() {
  const locked = new Set((await navigator.locks.query()).held.map((lock) => lock.name));
  const stored = await runTransaction((objectStore) => objectStore.getAll()).catch(() => []);
  const recordings = new Map([...stored.map((recording) => [recording.id, recording]), ...memoryQueue]);
  const unlocked = [...recordings.values()].filter((recording) => !locked.has(recording.id));
  const ownDirectories = new Set();
  for (const directory of new Set(unlocked.map((recording) => recording.folder))) {
    if (await isOwnDirectory(directory)) ownDirectories.add(directory);
  }
  return unlocked.filter((recording) => ownDirectories.has(recording.folder));
}

/** Only the server can tell whether another path leads to its directory. */
const isOwnDirectory = async (directory) =>
  directory === store.state.directory || (await requestJson("GET", "job", undefined, directory).catch(() => false));

export const flushOutbox = () =>
  navigator.locks.request("sending", async () => {
    const recordings = await listPendingRecordings();
    let unsentCount = recordings.length;
    for (const { id, phrase, wav, whole: isComplete, fileName } of recordings) {
      try {
        // A truncated utterance would corrupt training, so it is stored as a deleted recording.
        await requestJson(
          "POST",
          `recordings?${new URLSearchParams({ phrase, ...(isComplete ? {} : { partial: "" }) })}`,
          wav,
        );
        if (!isComplete) showToast(t("interrupted_recording"));
      } catch (error) {
        if (isConnectionError(error)) continue;
        if (fileName) showFileError(fileName, error);
        else showToast(formatError(error));
        if (!PERMANENT_ERROR_CODES.includes(error.code)) continue;
      }
      unsentCount -= 1;
      memoryQueue.delete(id);
      await runTransaction((objectStore) => objectStore.delete(id)).catch(() => {});
    }
    updateStore({ unsentCount });
    if (unsentCount < recordings.length) await refreshState();
  });

addEventListener("beforeunload", (event) => memoryQueue.size && event.preventDefault());
