// Shows a loading indicator while a form submission, download or htmx request is pending.
const COOKIE = "hpo_web_pending_request";
const MAX_WAIT_SECONDS = 600;
const indicator = document.getElementById("loading");
const pendingRequests = new Set();
let timer;

function updateIndicator() {
  const isPending = document.cookie.includes(`${COOKIE}=`);
  indicator.hidden = !(isPending || pendingRequests.size);
  clearTimeout(timer);
  if (isPending) timer = setTimeout(updateIndicator, 200);
}

// Browsers fire no event when a download starts, so the response signals it by deleting this cookie.
function markPending(url, maxAgeSeconds = MAX_WAIT_SECONDS) {
  document.cookie = `${COOKIE}=${new URL(url).pathname}; path=/; max-age=${maxAgeSeconds}; samesite=strict`;
  updateIndicator();
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[download]");
  if (link?.protocol === location.protocol && !event.defaultPrevented) markPending(link.href);
});
addEventListener("submit", ({ target, submitter, defaultPrevented }) => {
  const url = submitter?.getAttribute("formaction") ?? target.getAttribute("action") ?? "";
  if (!defaultPrevented && target.getAttribute("method") === "post") markPending(new URL(url, location));
});
addEventListener("pageshow", () => markPending(location, 0));

document.addEventListener("htmx:beforeSend", ({ detail: { elt, xhr } }) => {
  if (elt.closest("[hx-indicator], [hx-trigger^='every']")) return;
  pendingRequests.add(xhr);
  xhr.addEventListener("loadend", () => pendingRequests.delete(xhr) && updateIndicator());
  updateIndicator();
});
