// The visual mode. A structural change re-renders it; text input only runs the watchers.
import { renderSelect } from "./controls.js";
import { renderButton, formatCount, h } from "./dom.js";
import { renderConstraintForm } from "./constraints.js";
import { findParentClauses, getGroupKey, renderTree } from "./tree.js";

export class VisualView {
  element = h("div.stack");
  draft = null;
  workflowParameters = []; // empty unless the study has a built-in workflow
  search = "";
  errors = new Map(); // `errors` and `distributions` are keyed by parameter or constraint key
  distributions = new Map();
  #openByKey = new Map();
  #watchers = [];
  #lastInputKey = null;

  /** `editor` must provide `pushUndoState()`, `handleEdit()` and `showStatus(text)`. */
  constructor(editor) {
    this.editor = editor;
  }

  watch(update) {
    update();
    this.#watchers.push(update);
  }

  refresh() {
    for (const update of this.#watchers) update();
  }

  renderReactiveText(tag, getText) {
    const element = h(tag);
    this.watch(() => {
      const currentText = getText();
      if (element.textContent !== currentText) element.textContent = currentText;
    });
    return element;
  }

  renderErrors({ key }) {
    const element = this.renderReactiveText("p.errorlist", () => this.errors.get(key) ?? "");
    element.role = "alert";
    return element;
  }

  isOpen = (key) => this.#openByKey.get(key);

  /** Render a <details> element whose body is created lazily, so that large spaces render quickly. */
  renderCollapsible(tag, key, summary, renderBody, isInitiallyOpen = false) {
    const details = h(tag, { open: this.#openByKey.get(key) ?? isInitiallyOpen }, summary);
    const ensureBody = () => details.children.length === 1 && details.append(renderBody());
    if (details.open) ensureBody();
    summary.onclick = () => {
      this.#openByKey.set(key, !details.open);
      ensureBody();
    };
    return details;
  }

  /** Expand the groups that contain the parameter with this `key`. */
  expandAncestors(key) {
    const parentClauses = findParentClauses(this.draft);
    for (let clause = parentClauses.get(key); clause; clause = parentClauses.get(clause.parameter))
      this.#openByKey.set(getGroupKey(clause), true);
  }

  reveal(key) {
    this.#openByKey.set(key, true);
    this.expandAncestors(key);
    this.render(this.draft.findByKey(key) ? `${key}.name` : `${key}.kind`);
  }

  filterByName(search) {
    this.search = search;
    for (const { key } of this.draft.parameters) this.#openByKey.delete(key);
    this.render();
  }

  applyInput(key, setValue) {
    if (key !== this.#lastInputKey) this.editor.pushUndoState();
    this.#lastInputKey = key;
    setValue();
    this.refresh();
    this.editor.handleEdit();
  }

  /** Run `action`. `message` is shown with the number of parameters added or removed beyond `namedCount`. */
  applyChange(action, { focus, message, namedCount = 0 } = {}) {
    const countBefore = this.draft.parameters.length;
    this.editor.pushUndoState();
    action();
    const dependentCount = Math.abs(this.draft.parameters.length - countBefore) - namedCount;
    focus ??= document.activeElement.dataset.key;
    this.expandAncestors(parseInt(focus)); // a new condition moves a parameter into another group
    this.editor.showStatus(
      message && (dependentCount || namedCount)
        ? `${message}${dependentCount ? ` and ${formatCount(dependentCount, "dependent hyperparameter")}` : ""}.`
        : "",
    );
    this.editor.handleEdit();
    this.render(focus);
  }

  addAndReveal(add) {
    let key;
    this.applyChange(() => ({ key } = add()));
    this.reveal(key);
    document.activeElement.select?.();
  }

  render(focus = document.activeElement.dataset.key) {
    this.#watchers = [];
    this.#lastInputKey = null;
    const constraints = this.draft.constraints.map((constraint, index) =>
      renderConstraintForm(this, constraint, index),
    );
    this.element.replaceChildren(renderTree(this), ...constraints, this.#renderAddControls());
    if (focus) this.editor.element.querySelector(`[data-key="${CSS.escape(focus)}"]`)?.focus();
  }

  #renderAddControls() {
    const { draft } = this;
    const available = this.workflowParameters.map(({ parameter }) => draft.instantiate(parameter)).filter(Boolean);
    const addConstraint = () => this.addAndReveal(() => draft.addConstraint());
    let addControl = renderButton("Add a hyperparameter", () => this.addAndReveal(() => draft.addParameter()), {
      "data-key": "add",
    });
    if (this.workflowParameters.length) {
      const list = renderSelect(
        this,
        "available",
        "Hyperparameter to add",
        available.map((parameter) => [parameter, parameter.name]),
        available[0],
      );
      list.onchange = null;
      const add = () =>
        this.addAndReveal(() => {
          draft.parameters.push(available[list.selectedIndex]);
          return draft.parameters.at(-1);
        });
      addControl = available.length > 0 && [list, renderButton("Add this hyperparameter", add)];
    }
    return h(
      "div.row.se-add-controls",
      {},
      addControl,
      draft.parameters.length > 0 && renderButton("Add a constraint", addConstraint, { "data-key": "add-constraint" }),
    );
  }
}
