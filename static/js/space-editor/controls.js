// Inputs bound to the draft. Each has a `data-key`, which restores its focus after a re-render.
import { h } from "./dom.js";

export const renderLabeledField = (label, control, classes = "") =>
  h(`label.se-field${classes}`, {}, h("span", {}, label), control);

export function renderTextInput(view, key, label, value, setValue, placeholder = "") {
  const oninput = ({ target }) => view.applyInput(key, () => setValue(target.value));
  const inputAttributes = { autocomplete: "off", autocapitalize: "off", spellcheck: false };
  return h("input", { "data-key": key, "aria-label": label, value, placeholder, oninput, ...inputAttributes });
}

/** A text input bound to `object[name]`. */
export const renderBoundInput = (view, key, label, object, name, placeholder) =>
  renderTextInput(view, `${key}.${name}`, label, object[name], (text) => (object[name] = text), placeholder);

/** `options` holds [value, label] pairs. A label is a string, or a function that returns one. */
export function renderSelect(view, key, label, options, value, setValue) {
  const items = options.map(([, text]) =>
    typeof text === "function" ? view.renderReactiveText("option", text) : h("option", {}, text),
  );
  const selectedIndex = options.findIndex(([optionValue]) => optionValue === value);
  const onchange = ({ target }) => view.applyChange(() => setValue(options[target.selectedIndex][0]));
  return h("select", { "data-key": key, "aria-label": label, selectedIndex, onchange }, items);
}

export function renderCheckbox(view, key, label, checked, setValue) {
  const onchange = ({ target }) => view.applyChange(() => setValue(target.checked));
  return h("label.se-checkbox", {}, h("input", { type: "checkbox", "data-key": key, checked, onchange }), label);
}
