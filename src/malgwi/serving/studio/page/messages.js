// Localization of the library's messages, which are English and written for the command line.

import { language, t } from "./language.js";
import KOREAN_MESSAGES from "./ko-messages.js";

const FLAG = String.raw` (?:--[a-z]+|-m\b)`;
const ENGLISH_REWRITES = [
  [/For Korean, give -m ko\./, "For Korean, choose the model ko."],
  [/ with -m\.$/, "."],
  [/Fill it with --list \S+/, 'Fill it under "lists".'],
  [new RegExp(String.raw`, or [a-z ]+${FLAG}.*`), "."], // an alternative remedy that needs a flag
  [new RegExp(String.raw`(?<=\.) [A-Z][^.]*${FLAG}.*`), ""], // a last sentence that needs one
];
const GRAMMAR_LOCATION = /^(\S+\.(?:txt|jsgf|gram))(?:, line (\d+))?(?:, \w+ "(.*?)")?[^:]*: /;
const RECORDING_LOCATION = /^(.*?\.(?:wav|flac|ogg|opus|mp3|m4a|webm)):? /i;
const PREFIXES = [
  [/^(\d+) recordings could not be evaluated\. /, (count) => `녹음 ${count}개를 평가하지 못했습니다. `],
  [/^None of the recordings of speech can be used\. The first error: /, () => "쓸 수 있는 녹음이 없습니다. "],
  [GRAMMAR_LOCATION, (file, line, name) => `${[file, line && `${line}번째 줄`, name].filter(Boolean).join(", ")}: `],
  [RECORDING_LOCATION, (path) => `${path}: `],
];

function translateToKorean(message, fallbackKey) {
  let prefix = "";
  for (const [pattern, formatPrefix] of PREFIXES) {
    const match = message.match(pattern);
    if (match) [prefix, message] = [prefix + formatPrefix(...match.slice(1)), message.slice(match[0].length)];
  }
  for (const [pattern, translation] of KOREAN_MESSAGES) {
    const match = message.match(pattern);
    if (match) return prefix + translation.replace(/\$(\d)/g, (_, group) => match[group]);
  }
  return prefix + t(fallbackKey);
}

/** Paths become relative to `directory`. In Korean, an unknown message becomes its location and `t(fallbackKey)`. */
export function localizeMessage(message, fallbackKey, directory) {
  if (!message) return t(fallbackKey);
  if (directory) message = message.replaceAll(`${directory}/`, "").replaceAll(`${directory}\\`, "");
  if (language === "ko") return translateToKorean(message, fallbackKey);
  return ENGLISH_REWRITES.reduce((text, [pattern, replacement]) => text.replace(pattern, replacement), message);
}
