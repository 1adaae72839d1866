// Localization. The language is the last one selected, or else the browser's.

import en from "./en.js";
import ko from "./ko.js";

const LANGUAGES = { en, ko };
const preferredLanguages = [
  localStorage.getItem("language"),
  ...navigator.languages.map((tag) => tag.slice(0, 2)),
  "en",
];

export let language = preferredLanguages.find((name) => Object.hasOwn(LANGUAGES, name));

export const hasTranslation = (key) => Object.hasOwn(LANGUAGES[language], key);

/** Translates `key`. An entry is a string or a function of `values`. */
export function t(key, ...values) {
  const entry = LANGUAGES[language][key];
  return typeof entry === "function" ? entry(...values) : entry;
}

export function setLanguage(name) {
  localStorage.setItem("language", (language = name));
  translatePage();
}

export function translatePage() {
  document.documentElement.lang = language;
  document.title = `${t("name")} ${t("studio")}`;
  for (const node of document.querySelectorAll("[data-text]")) node.textContent = t(node.dataset.text);
  for (const node of document.querySelectorAll("[data-label]")) {
    const label = t(node.dataset.label);
    node.setAttribute("aria-label", label);
    if (node.matches("button")) node.title = label;
    if (node.matches("input")) node.placeholder = label;
  }
  for (const button of document.querySelectorAll("#languages button")) button.ariaPressed = button.value === language;
}
