// Behavior that every page shares.
const toast = document.getElementById("toast");

function showError(message) {
  toast.textContent = message;
  toast.hidden = false;
}

document.addEventListener("htmx:sendError", () => showError("The server cannot be reached."));
document.addEventListener("htmx:responseError", ({ detail }) =>
  showError(`The request failed (error ${detail.xhr.status}).`),
);
document.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.successful) toast.hidden = true;
});

// Discard a response when a newer request is queued, because it would overwrite newer input.
const staleElements = new WeakSet();
document.addEventListener("htmx:confirm", ({ target }) => {
  if (target.matches("[hx-sync$='queue last']")) staleElements.add(target);
});
document.addEventListener("htmx:configRequest", ({ target }) => staleElements.delete(target));
document.addEventListener(
  "htmx:beforeSwap",
  ({ detail }) => (detail.shouldSwap &&= !staleElements.has(detail.requestConfig.elt)),
  { capture: true },
);

document.addEventListener("submit", (event) => {
  const prompt = event.submitter?.dataset.confirm;
  if (prompt && !confirm(prompt)) event.preventDefault();
});

// Block a repeated submission, which would create a duplicate study, job or result.
for (const form of document.querySelectorAll("form[data-submit-once]")) {
  form.addEventListener("submit", (event) => {
    if (form.ariaBusy) event.preventDefault();
    form.ariaBusy = "true";
  });
  addEventListener("pageshow", () => (form.ariaBusy = null));
}
document.querySelector("form[data-submit-once] [aria-invalid=true]")?.focus();
