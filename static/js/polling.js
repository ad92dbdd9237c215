// Polls the current URL with `If-None-Match`, and patches the `data-live` elements from each new response.
import { morph } from "./morph.js";

const HIDDEN_TAB_INTERVAL_MS = 10_000;
const RETRY_INTERVAL_MS = 2_000;
const TIMEOUT_MS = 20_000;
const ERRORS = {
  disconnected: "The connection to the server is lost, so this page is out of date. Trying again…",
  signedOut: "You are signed out, so this page is out of date. Reload it to sign in.",
  notFound: "This page no longer exists.",
};

const notice = document.getElementById("connection");
let etag = notice.dataset.etag;
let pollIntervalMs = Number(notice.dataset.pollInterval); // the server increases it under load
let timer, activeController;

function patchPage(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  if (!notice.dataset.url) document.title = page.title;
  for (const element of document.querySelectorAll("[data-live]")) {
    const replacement = page.getElementById(element.id);
    if (!replacement) continue;
    morph(element, replacement);
    htmx.process(element);
  }
  document.dispatchEvent(new Event("liveupdate"));
}

/** Returns an error message, or "" on success. */
async function fetchUpdate(signal) {
  const options = { headers: { "If-None-Match": etag || '"none"' }, cache: "no-store", redirect: "manual", signal };
  const response = await fetch(notice.dataset.url ?? location.href, options);
  pollIntervalMs = Math.max(notice.dataset.pollInterval, response.headers.get("Poll-After"));
  if (response.type === "opaqueredirect") return ERRORS.signedOut;
  if (response.status === 404) return ERRORS.notFound;
  if (response.status === 304) return "";
  if (!response.ok) return ERRORS.disconnected;
  patchPage(await response.text());
  etag = response.headers.get("ETag");
  return "";
}

async function poll() {
  clearTimeout(timer);
  activeController?.abort();
  const controller = (activeController = new AbortController());
  const error = await fetchUpdate(AbortSignal.any([controller.signal, AbortSignal.timeout(TIMEOUT_MS)])).catch(
    () => ERRORS.disconnected,
  );
  if (controller !== activeController) return;
  notice.textContent = error;
  notice.hidden = !error;
  if (error === ERRORS.notFound) return;
  timer = setTimeout(
    poll,
    Math.max(error ? RETRY_INTERVAL_MS : pollIntervalMs, document.hidden ? HIDDEN_TAB_INTERVAL_MS : 0),
  );
}

/** Change the URL and update the page without a reload, which preserves the scroll position. */
export async function navigate(url, fromForm = false) {
  history.replaceState(null, "", url);
  await poll();
  if (!fromForm) for (const form of document.querySelectorAll("form[data-no-reload]")) form.reset();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-no-reload]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  navigate(link.href);
});

// Set the query parameters of `form`'s fields, and preserve the other parameters.
function submitWithoutReload(form) {
  const query = new URLSearchParams(location.search);
  for (const { name } of [...form.elements, { name: "page" }]) query.delete(name);
  for (const [name, value] of new FormData(form)) if (value) query.append(name, value);
  navigate(`?${query}`, true);
}
for (const name of ["submit", "change", "input"]) {
  document.addEventListener(name, (event) => {
    if (name === "input" && event.target.type !== "search") return;
    const form = event.target.form ?? event.target;
    if (!form.matches("form[data-no-reload]")) return;
    event.preventDefault();
    submitWithoutReload(form);
  });
}

document.addEventListener("visibilitychange", () => document.hidden || poll());
addEventListener("online", poll);
timer = setTimeout(poll, pollIntervalMs);
