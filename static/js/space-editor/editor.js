// Replaces a search space textarea visually. The textarea stays in the form and holds the submitted value.
import { renderButton, formatCount, h } from "./dom.js";
import { Draft } from "./draft.js";
import { createPreview } from "./preview.js";
import { urls, fetchJson } from "./api.js";
import { renderSavedSpacesMenu } from "./saved-spaces.js";
import { VisualView } from "./view.js";

const MODES = { visual: "Visual", json: "JSON", yaml: "YAML" };
const VALIDATION_DELAY_MS = 250;
const CHANGE_EVENT_DELAY_MS = 1000; // debounces the change event, which triggers server requests
const MIN_PARAMETERS_FOR_SEARCH = 10;

export class SpaceEditor {
  element = h("div.space-editor", { role: "group", "aria-label": "Space editor" });
  isStale = false; // the server has not validated the latest edit
  isEdited = false;
  #mode = "json";
  #validation = { errors: [] };
  #undoStack = [];
  #seed = 0;
  #editCount = 0;
  #task = "";
  #validationTimer;
  #changeEventTimer;
  #initial; // the text and draft at page load

  constructor(field) {
    this.field = field;
    field.hidden = true;
    field.after(this.element);
  }

  async start() {
    this.view = new VisualView(this);
    this.textarea = h("textarea.code", {
      rows: 18,
      spellcheck: false,
      hidden: true,
      "aria-label": "The space as text",
      value: this.field.value,
    });
    this.textarea.oninput = () => this.handleEdit();
    this.modeButtons = Object.entries(MODES).map(([mode, label]) =>
      h("button", { type: "button", value: mode, onclick: () => this.#switchMode(mode) }, label),
    );
    this.searchInput = h("input", {
      type: "search",
      hidden: true,
      placeholder: "Find a hyperparameter",
      "aria-label": "Find a hyperparameter",
    });
    this.searchInput.oninput = () => this.view.filterByName(this.searchInput.value);
    this.sizeLabel = h("span.muted.small");
    this.undoButton = renderButton("Undo", () => this.#undo(), { disabled: true, "data-key": "undo-last" });
    this.errorList = h("div.notice.error.se-errors.stack.tight", { role: "alert" });
    this.statusBar = h("div.notice.row.space-between.se-status", { role: "status" });
    this.preview = createPreview(() => this.validate(++this.#seed));
    const reset =
      this.field.form.elements.default_space && renderButton("Use the default", () => this.#requestDefaultSpace());
    const tools = h("div.row.se-end", {}, this.undoButton, reset, renderSavedSpacesMenu(this));
    const bar = h(
      "div.row.se-toolbar",
      {},
      h("div.se-modes", { role: "group", "aria-label": "Editing mode" }, this.modeButtons),
      this.searchInput,
      this.sizeLabel,
      tools,
    );
    this.element.append(bar, this.errorList, this.view.element, this.textarea, this.statusBar, this.preview.element);
    // The editor's inputs are not form fields: Enter must not submit the form, and their events must not bubble.
    this.element.onkeydown = (event) =>
      void (event.key === "Enter" && event.target.matches("input, select") && event.preventDefault());
    this.element.onchange = (event) => event.stopPropagation();
    this.isStale = true;
    await this.#switchMode("visual");
    this.#render();
    this.#initial = { text: this.field.value, draft: JSON.stringify(this.view.draft) };
  }

  /** Whether the field holds what the editor shows. */
  get isSubmittable() {
    return this.#mode !== "visual" || (!this.isStale && "json" in this.#validation);
  }

  async getValidatedText() {
    while (this.isStale) if (!(await this.validate())) return undefined;
    return this.#validation.json;
  }

  handleEdit() {
    this.isStale = this.isEdited = true;
    this.#editCount++;
    this.field.parentElement.querySelector(":scope > .errorlist")?.remove(); // it refers to the previous value
    if (this.#mode !== "visual") this.#setFieldValue(this.textarea.value);
    clearTimeout(this.#validationTimer);
    this.#validationTimer = setTimeout(() => this.validate(), VALIDATION_DELAY_MS);
  }

  #setFieldValue(text) {
    this.field.value = text;
    clearTimeout(this.#changeEventTimer);
    this.#changeEventTimer = setTimeout(
      () => this.field.dispatchEvent(new Event("change", { bubbles: true })),
      CHANGE_EVENT_DELAY_MS,
    );
  }

  /** The table setup page responds to an empty field with the workflow's default space. */
  #requestDefaultSpace() {
    clearTimeout(this.#validationTimer);
    this.#editCount++;
    this.isStale = this.isEdited = false;
    this.#validation.json = this.field.value = "";
    this.field.dispatchEvent(new Event("change", { bubbles: true }));
  }

  #getFormTask() {
    return this.field.form?.querySelector("[data-space-task]")?.dataset.spaceTask ?? this.#task;
  }

  /** Validate again if the task has changed, because parameter limits depend on the workflow. */
  syncTask() {
    if (this.view && !this.isStale && this.#getFormTask() !== this.#task) this.validate();
  }

  /** Validate the space on the server. Returns false if the request failed. */
  async validate() {
    clearTimeout(this.#validationTimer);
    const { view } = this;
    const [editCount, isVisual] = [this.#editCount, this.#mode === "visual"];
    const task = this.#getFormTask();
    const space = isVisual ? { draft: view.draft } : { text: this.textarea.value };
    const request = { ...space, task, seed: this.#seed, include_workflow_parameters: task !== this.#task };
    const validation = await fetchJson(urls.validateUrl, JSON.stringify(request)).catch(() => null);
    if (editCount !== this.#editCount || isVisual !== (this.#mode === "visual")) return true;
    if (!validation) {
      this.errorList.replaceChildren(
        "The server could not check the space. Your edits are kept; the next edit triggers another check.",
      );
      return false;
    }
    [this.#validation, this.#task, this.isStale] = [validation, task, false];
    view.workflowParameters = validation.workflow_parameters ?? view.workflowParameters;
    if (isVisual && this.isEdited && "json" in validation) {
      this.isEdited = JSON.stringify(view.draft) !== this.#initial?.draft;
      this.#setFieldValue(this.isEdited ? validation.json : this.#initial.text);
    }
    this.#render();
    return true;
  }

  async #switchMode(mode) {
    if ((await this.getValidatedText()) === undefined) return this.showFirstError();
    if (mode !== "visual") this.textarea.value = this.#validation[mode];
    else if (this.#validation.draft) {
      const loaded = new Draft(this.#validation.draft);
      if (!this.view.draft) this.view.draft = loaded;
      else if (JSON.stringify(loaded) !== JSON.stringify(this.view.draft)) {
        this.pushUndoState();
        this.view.draft.restore(loaded.takeSnapshot());
      }
      this.view.render();
    }
    this.#mode = mode;
    this.showStatus("");
    this.#render();
  }

  async replaceText(text, message) {
    this.#mode = "json";
    this.textarea.value = text;
    this.handleEdit();
    await this.#switchMode("visual");
    this.showStatus(message, this.#undoStack.length > 0);
  }

  #render() {
    const { view } = this;
    const { errors, spreads: distributions } = this.#validation;
    const isVisual = this.#mode === "visual";
    const parameters = (isVisual ? view.draft : this.#validation.draft)?.parameters;
    for (const modeButton of this.modeButtons) modeButton.ariaPressed = String(modeButton.value === this.#mode);
    [view.element.hidden, this.textarea.hidden, this.undoButton.hidden] = [!isVisual, isVisual, !isVisual];
    this.searchInput.hidden = !isVisual || (parameters.length < MIN_PARAMETERS_FOR_SEARCH && !this.searchInput.value);
    this.sizeLabel.textContent = parameters ? formatCount(parameters.length, "hyperparameter") : "";
    this.preview.show(this.#validation);
    const itemErrors = isVisual ? errors.filter((error) => this.#getErrorItem(error)) : [];
    const lines = errors.filter((error) => !itemErrors.includes(error)).map(({ message }) => h("p", {}, message));
    this.errorList.replaceChildren(...lines);
    if (!isVisual) return;
    view.errors = new Map(itemErrors.map((error) => [this.#getErrorItem(error).key, error.message]));
    view.distributions = new Map(distributions?.map((distribution, index) => [parameters[index].key, distribution]));
    view.refresh();
    if (itemErrors.length)
      this.sizeLabel.append(
        " ",
        renderButton(formatCount(view.errors.size, "error"), () => this.showFirstError(), {}, ".danger"),
      );
  }

  #getErrorItem({ parameter, constraint }) {
    return this.view.draft.parameters[parameter] ?? this.view.draft.constraints[constraint];
  }

  showFirstError() {
    for (let details = this.element.closest("details"); details; details = details.parentElement.closest("details"))
      details.open = true;
    const [key] = this.#mode === "visual" ? this.view.errors.keys() : [];
    if (key) this.view.reveal(key);
    else if (this.element.querySelector("[aria-pressed]")) this.errorList.scrollIntoView({ block: "nearest" });
  }

  pushUndoState() {
    this.#undoStack.push(this.view.draft.takeSnapshot());
    this.undoButton.disabled = false;
  }

  #undo() {
    this.view.draft.restore(this.#undoStack.pop());
    this.undoButton.disabled = !this.#undoStack.length;
    this.showStatus("");
    this.handleEdit();
    this.view.render();
    (this.undoButton.disabled ? this.modeButtons[0] : this.undoButton).focus({ preventScroll: true });
  }

  showStatus(text, undoable = true) {
    const undo = undoable && renderButton("Undo that", () => this.#undo(), { "data-key": "undo" });
    this.statusBar.replaceChildren(...(text ? [h("span", {}, text), undo].filter(Boolean) : []));
  }
}
