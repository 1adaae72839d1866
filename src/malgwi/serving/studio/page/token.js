// The access token. Each start of the server has a new one, so tabs share it: opening the new URL revives them all.
// Cookies would not do, because browsers send them to every port of the host.

const STORAGE_KEY = "token";
const url = new URL(location);
let urlToken = url.searchParams.get("token");
url.searchParams.delete("token");
history.replaceState(null, "", url);

export const getToken = () => encodeURIComponent(urlToken ?? localStorage.getItem(STORAGE_KEY) ?? "");

/** Stores the URL's token only once the server has accepted it, so that an old URL does not lock out other tabs. */
export function settleToken(token, isAccepted) {
  if (urlToken === null || token !== getToken()) return;
  if (isAccepted) localStorage.setItem(STORAGE_KEY, urlToken);
  urlToken = null;
}

/** For `img` and `audio` elements, which cannot send a header. */
export const getMediaUrl = (path) => `api/${path}?token=${getToken()}`;
