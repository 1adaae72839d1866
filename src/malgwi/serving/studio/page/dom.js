// DOM helpers. Strings are only inserted as text nodes, never as HTML.

export const getElement = (id) => document.getElementById(id);

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

function populateNode(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== false && child != null));
  return node;
}

export const createElement = (tag, attributes = {}, ...children) =>
  populateNode(document.createElement(tag), attributes, children);
export const createSvgElement = (tag, attributes = {}, ...children) =>
  populateNode(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
export const createIcon = (name) =>
  createSvgElement("svg", { "aria-hidden": "true" }, createSvgElement("use", { href: `#icon-${name}` }));

export function createIconButton(name, label, attributes) {
  return createElement("button", { class: "icon", "aria-label": label, title: label, ...attributes }, createIcon(name));
}

/** Replaces the children and restores keyboard focus to the one with the same `data-key`. */
export function replaceChildrenKeepingFocus(parent, children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...children);
  if (key) focusByKey(key);
}

export function focusByKey(key) {
  document.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

/** Unchanged text is not rewritten, so that a screen reader does not announce it again. */
export function setText(id, text, className) {
  const node = getElement(id);
  if (node.textContent !== text) node.textContent = text;
  if (className !== undefined) node.className = className;
}

// Rounded down, so that a confidence below the threshold never looks equal to it.
export const formatPercent = (fraction) => `${Math.floor(100 * fraction + 1e-6)}%`;
export const formatWildcards = (text) => text.replaceAll("<GARBAGE>", "…");
export const formatRate = (fraction) => `${+(100 * fraction).toFixed(1)}%`;

const TOAST_TIMEOUT_MS = 9000;

/** Adds a toast below the others, replacing one with the same `key`. A `persistent` one stays until `action` runs. */
export function showToast(message, { action, key = message, persistent = false } = {}) {
  const button =
    action && createElement("button", { class: "link", onclick: () => (toast.remove(), action.run?.()) }, action.label);
  const toast = createElement("div", { "data-toast": key }, createElement("span", {}, message), button);
  [...getElement("toast").children].find((other) => other.dataset.toast === key)?.remove();
  getElement("toast").append(toast);
  toast.scrollIntoView({ block: "nearest" });
  if (!persistent) setTimeout(() => toast.remove(), TOAST_TIMEOUT_MS);
}

export function chooseFiles(multiple, onSelect) {
  const input = Object.assign(getElement("files"), { multiple, value: "", onchange: () => onSelect([...input.files]) });
  input.click();
}

const player = new Audio();

/** Plays `url` and marks `button` meanwhile. Stops any current playback first; a null `url` only stops it. */
export function togglePlayback(url, button) {
  const wasPlaying = button?.classList.contains("playing");
  const clearPlayingClass = () => document.querySelector(".playing")?.classList.remove("playing");
  clearPlayingClass();
  player.pause();
  if (!url || wasPlaying) return;
  button.classList.add("playing");
  Object.assign(player, { src: url, onended: clearPlayingClass, onerror: clearPlayingClass });
  player.play().catch(() => {}); // the next playback may interrupt it
}
