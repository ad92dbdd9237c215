// Attaches an editor to every search space textarea, including those that htmx swaps in.
import { SpaceEditor } from "./editor.js";

const FIELD_SELECTOR = "textarea[data-space-editor]";
const editors = new WeakMap();
const findEditor = (element) => editors.get(element.querySelector(FIELD_SELECTOR));

function attachEditors() {
  for (const field of document.querySelectorAll(FIELD_SELECTOR)) {
    if (editors.has(field)) continue;
    const editor = new SpaceEditor(field);
    editors.set(field, editor);
    // Initialize lazily inside a collapsed section, which most users never open.
    const details = field.closest("details");
    if (!details || details.open) editor.start();
    else details.addEventListener("toggle", () => field.isConnected && editor.start(), { once: true });
  }
}

// Cancel the swap of a default space that would overwrite edits, or reset an editor that already shows it.
document.addEventListener("htmx:oobBeforeSwap", (event) => {
  const { target, fragment } = event.detail;
  const editor = findEditor(target);
  const incoming = fragment.querySelector(FIELD_SELECTOR)?.value;
  if (editor && (editor.isEdited || editor.field.value === incoming)) event.preventDefault();
});

document.addEventListener("htmx:afterSettle", () => {
  attachEditors();
  for (const field of document.querySelectorAll(FIELD_SELECTOR)) editors.get(field).syncTask();
});

document.addEventListener(
  "submit",
  async (event) => {
    const { target: form, submitter } = event;
    const editor = findEditor(form);
    if (!editor || editor.isSubmittable) return;
    event.preventDefault();
    event.stopPropagation();
    await editor.getValidatedText();
    if (editor.isSubmittable) setTimeout(() => form.requestSubmit(submitter));
    else editor.showFirstError();
  },
  { capture: true },
);

// Warn about unsaved edits. A form that was returned with validation errors is unsaved too.
let submittedForm;
addEventListener("submit", (event) => (submittedForm = event.defaultPrevented ? undefined : event.target));
addEventListener("pageshow", () => (submittedForm = undefined));
addEventListener("beforeunload", (event) => {
  for (const field of document.querySelectorAll(FIELD_SELECTOR)) {
    const editor = editors.get(field);
    const hasServerErrors = editor?.view && field.form.querySelector(".errorlist:not(.space-editor *)");
    if (field.form !== submittedForm && (editor?.isEdited || hasServerErrors)) event.preventDefault();
  }
});

attachEditors();
