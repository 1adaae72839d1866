// Capture of one utterance. The microphone is open only during capture.

import { togglePlayback } from "./dom.js";
import { StudioError, store, updateStore } from "./store.js";

const ENDPOINT_SILENCE_SECONDS = 1.0; // trailing silence that ends an utterance
const MIN_SPEECH_SECONDS = 0.14; // anything shorter is a click
const MIN_SNR_DB = 15; // of speech above the noise floor
const MAX_SNR_DB = 45;
const MUTED_TIMEOUT_MS = 5000; // an open microphone that gives only zeros for this long is muted
// The recognizer is most accurate on unprocessed audio.
const RAW_AUDIO_CONSTRAINTS = {
  channelCount: 1,
  echoCancellation: false,
  noiseSuppression: false,
  autoGainControl: false,
};
const ERROR_CODES = { NotAllowedError: "microphone_denied", NotFoundError: "microphone_missing" };

// Loaded eagerly, so that capture works while the server is offline.
const context = new AudioContext();
const captureNodePromise = context.audioWorklet
  .addModule("capture.js")
  .then(
    () =>
      new AudioWorkletNode(context, "capture", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" }),
  );
context.suspend();
let resolveStopped = null;

/** Stops the capture, and returns whether one was in progress. */
export function stopCapture() {
  resolveStopped?.();
  return Boolean(store.activeCapture);
}

/**
 * Resolves with a WAV blob at the endpoint, on `stopCapture` or at the duration limit; with null if there was no audio.
 * `key` identifies the button that started it. `onBlock(levels, getWav)` runs per block; `getWav()` encodes the audio so far.
 */
export async function captureUtterance(key, { useEndpointing = true, onBlock }) {
  if (store.activeCapture) return null;
  togglePlayback(null);
  const stopped = new Promise((resolve) => (resolveStopped = resolve));
  updateStore({ activeCapture: { key, live: false } });
  const blocks = [],
    levels = [],
    getWav = () => encodeWav(blocks, context.sampleRate);
  let stream, source, capture, mutedTimer;
  try {
    context.resume();
    capture = await captureNodePromise;
    capture.port.postMessage("begin");
    capture.port.onmessage = ({ data: block }) => {
      if (!blocks.length && !block.some(Boolean)) return; // skip the zeros while the device starts
      const seconds = block.length / context.sampleRate;
      if ((blocks.length + 1) * seconds > store.state.limits.seconds) return stopCapture();
      if (blocks.push(block) === 1) updateStore({ activeCapture: { key, live: true } });
      levels.push(10 * Math.log10(block.reduce((sum, sample) => sum + sample * sample, 0) / block.length + 1e-10));
      document.querySelector(".live")?.style.setProperty("--level", normalizeLevel(levels.at(-1)));
      onBlock(levels, getWav);
      if (useEndpointing && hasSpeechEnded(levels, seconds)) stopCapture();
    };
    stream = await openMicrophone();
    stream.getAudioTracks()[0].onended = stopCapture; // the device was disconnected
    source = context.createMediaStreamSource(stream);
    source.connect(capture);
    const muted = new Promise((_, reject) => {
      mutedTimer = setTimeout(() => blocks.length || reject(new StudioError("microphone_muted")), MUTED_TIMEOUT_MS);
    });
    await Promise.race([stopped, muted]);
    return blocks.length ? getWav() : null;
  } finally {
    clearTimeout(mutedTimer);
    if (capture) capture.port.onmessage = () => {}; // without a handler, late blocks would be queued for the next capture
    stream?.getTracks().forEach((track) => track.stop());
    source?.disconnect();
    context.suspend();
    resolveStopped = null;
    updateStore({ activeCapture: null });
  }
}

async function openMicrophone() {
  try {
    return await navigator.mediaDevices.getUserMedia({ audio: RAW_AUDIO_CONSTRAINTS });
  } catch (error) {
    throw new StudioError(ERROR_CODES[error.name] ?? "microphone_failed");
  }
}

/** Maps a level in dBFS to [0, 1] for a meter. */
export const normalizeLevel = (level) => Math.min(1, Math.max(0, (level + 60) / 50));

export function hasSpeechEnded(levels, seconds) {
  const sorted = levels.toSorted((a, b) => a - b);
  const peak = sorted.at(-Math.round(MIN_SPEECH_SECONDS / seconds));
  const snrDb = Math.min(MAX_SNR_DB, peak - sorted[Math.floor(sorted.length / 10)]);
  const silentBlockCount = levels.length - 1 - levels.findLastIndex((level) => level > peak - 0.55 * snrDb);
  return snrDb >= MIN_SNR_DB && silentBlockCount * seconds >= ENDPOINT_SILENCE_SECONDS;
}

function encodeWav(blocks, rate) {
  const samples = blocks.map((block) =>
    Int16Array.from(block, (sample) => Math.round(32767 * Math.max(-1, Math.min(1, sample)))),
  );
  const bytes = samples.reduce((sum, block) => sum + block.byteLength, 0);
  const packUint32 = (...numbers) => new Uint32Array(numbers);
  const [PCM_MONO, TWO_BYTES_16_BITS] = [0x0001_0001, 0x0010_0002];
  const header = [
    "RIFF",
    packUint32(36 + bytes),
    "WAVEfmt ",
    packUint32(16, PCM_MONO, rate, 2 * rate, TWO_BYTES_16_BITS),
    "data",
    packUint32(bytes),
  ];
  return new Blob([...header, ...samples], { type: "audio/wav" });
}

/** Returns `file` as a WAV blob. Uncompressed WAV is passed through; the browser decodes other formats. */
export async function convertFileToWav(file) {
  if (file.size > store.state.limits.bytes) throw new StudioError("too_large");
  const content = await file.arrayBuffer().catch(() => null);
  if (!content) throw new StudioError("bad_audio");
  if (/^RIFF.{4}WAVEfmt .{4}[\x01\x03]\0/s.test(String.fromCharCode(...new Uint8Array(content.slice(0, 22))))) {
    return new Blob([content], { type: "audio/wav" });
  }
  const audioBuffer = await new OfflineAudioContext(1, 1, 16000).decodeAudioData(content).catch(() => null);
  if (!audioBuffer) throw new StudioError("bad_audio");
  if (audioBuffer.duration > store.state.limits.seconds) throw new StudioError("long_audio");
  const mono = new Float32Array(audioBuffer.length);
  for (let channel = 0; channel < audioBuffer.numberOfChannels; channel++) {
    audioBuffer
      .getChannelData(channel)
      .forEach((sample, index) => (mono[index] += sample / audioBuffer.numberOfChannels));
  }
  return encodeWav([mono], audioBuffer.sampleRate);
}
