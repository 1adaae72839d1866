// The spectrogram panel: input levels during capture, then the spectrogram with word boundaries.

import { getElement, createElement, formatPercent } from "./dom.js";
import { normalizeLevel } from "./microphone.js";

const COLORS = [
  [11, 18, 27],
  [20, 40, 66],
  [20, 92, 110],
  [38, 160, 140],
  [176, 214, 120],
  [255, 244, 200],
];
const PALETTE = Array.from({ length: 256 }, (_, level) => {
  const position = (level / 256) ** 1.15 * (COLORS.length - 1),
    low = Math.floor(position);
  return [...COLORS[low].map((value, channel) => value + (COLORS[low + 1][channel] - value) * (position - low)), 255];
});
const BAR_PIXELS = 6;
const canvas = getElement("spectrogram");

export function drawLevels(levels) {
  for (const id of ["frequency-ticks", "words", "time-ticks"]) getElement(id).replaceChildren();
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { strokeStyle: levels.length ? "#5fd4c0" : "#2c4452", lineWidth: 3, lineCap: "round" });
  for (let offset = 1; offset * BAR_PIXELS < width; offset++) {
    const size = 0.1 + 0.4 * height * normalizeLevel(levels.at(-offset) ?? -Infinity) ** 2;
    context.moveTo(width - offset * BAR_PIXELS, height / 2 - size);
    context.lineTo(width - offset * BAR_PIXELS, height / 2 + size);
  }
  context.stroke();
}

/** `getSeverity` maps a confidence to a CSS class. */
export function drawSpectrogram(
  { start, end, rows, columns, levels, frequency_ticks: frequencyTicks },
  words,
  getSeverity,
) {
  const image = new ImageData(columns, rows),
    cells = atob(levels);
  for (let cell = 0; cell < cells.length; cell++) image.data.set(PALETTE[cells.charCodeAt(cell)], 4 * cell);
  Object.assign(canvas, { width: columns, height: rows }).getContext("2d").putImageData(image, 0, 0);

  const getPosition = (seconds) => (seconds - start) / (end - start);
  getElement("spectrogram-panel").style.setProperty("--words", words.length);
  getElement("frequency-ticks").replaceChildren(
    ...frequencyTicks.map(({ hertz, height }) =>
      createElement("span", { "--position": height }, `${hertz / 1000} kHz`),
    ),
  );
  getElement("words").replaceChildren(
    ...words.map((word) =>
      createElement(
        "li",
        {
          class: getSeverity(word.confidence),
          title: `${word.word} · ${formatPercent(word.confidence)} · ${word.start.toFixed(2)}–${word.end.toFixed(2)} s`,
          "--position": getPosition(word.start),
          "--span": getPosition(word.end) - getPosition(word.start),
        },
        createElement(
          "div",
          {},
          createElement("b", {}, word.word),
          " ",
          createElement("span", {}, formatPercent(word.confidence)),
        ),
      ),
    ),
  );
  const step = [0.1, 0.25, 0.5, 1, 2, 5].find((interval) => (end - start) / interval < 7) ?? 10,
    ticks = [];
  for (let count = Math.ceil(start / step); getPosition(count * step) < 0.97; count++) {
    if (getPosition(count * step) > 0.03)
      ticks.push(createElement("span", { "--position": getPosition(count * step) }, `${+(count * step).toFixed(2)} s`));
  }
  getElement("time-ticks").replaceChildren(...ticks);
}
