// Renders a parameter's summary row and its collapsible form.
import { renderBoundInput, renderLabeledField, renderSelect, renderCheckbox } from "./controls.js";
import { renderButton, h } from "./dom.js";
import { hasChoices, splitValues } from "./draft.js";
import { describeClause, renderClausesForm } from "./constraints.js";

const TYPES = [
  ["float", "Real number"],
  ["int", "Integer"],
  ["categorical", "Choices"],
  ["ordinal", "Ordered choices"],
];
const BADGES = { float: "real", int: "whole", categorical: "choice", ordinal: "ordered" };
const LITERAL = /^(true|false|null|True|False|[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)$/; // for highlighting only

function describeParameter(draft, parameter, getImpliedConditions) {
  const { choices, low, high, log, step } = parameter;
  const values = hasChoices(parameter)
    ? [choices.join(", ")]
    : [`${low} to ${high}`, log && "log scale", step && `step ${step}`];
  const clauses = parameter.when
    .map((clause) => describeClause(draft, clause))
    .filter((description) => !getImpliedConditions().includes(description));
  const parts = [
    ...values,
    parameter.default && `default ${parameter.default}`,
    ...clauses.map((description) => `if ${description}`),
  ];
  return parts.filter(Boolean).join(" · ");
}

function renderChoicesForm(view, parameter) {
  const { key, choices } = parameter;
  const focus = `${key}.pendingText`;
  const add = (values) =>
    view.applyChange(
      () => {
        for (const value of values) view.draft.addChoice(parameter, value, view.workflowParameters);
        parameter.pendingText = "";
      },
      { focus, message: `Added ${values.join(", ")}` },
    );
  const addPendingChoices = () => parameter.pendingText.trim() && add(splitValues(parameter.pendingText));
  const chips = choices.map((choice, index) => {
    const remove = () =>
      view.applyChange(() => view.draft.removeChoice(parameter, choice), {
        focus: `${key}.add-choices`,
        message: `Removed ${choice}`,
      });
    const moveUp = () =>
      view.applyChange(() => void choices.splice(index - 1, 2, choice, choices[index - 1]), {
        focus: index > 1 ? undefined : `${key}.up.${choices[0]}`,
      });
    return h(
      LITERAL.test(choice) ? "span.se-chip.literal" : "span.se-chip",
      {},
      choice,
      parameter.type === "ordinal" &&
        index > 0 &&
        h(
          "button",
          {
            type: "button",
            "aria-label": `Move ${choice} earlier`,
            "data-key": `${key}.up.${choice}`,
            onclick: moveUp,
          },
          "‹",
        ),
      h("button", { type: "button", "aria-label": `Remove ${choice}`, onclick: remove }, "×"),
    );
  });
  parameter.pendingText ??= "";
  const input = renderBoundInput(view, key, "New choices", parameter, "pendingText", "one, two, …");
  input.onkeydown = ({ key }) => void (key === "Enter" && addPendingChoices());
  const workflowChoices = view.workflowParameters.find((entry) => entry.parameter.name === parameter.name)?.parameter
    .choices;
  const missing = (workflowChoices ?? []).filter((choice) => !choices.includes(choice));
  return h(
    "fieldset",
    {},
    h("legend", {}, "Choices"),
    h(
      "div.se-chips",
      {},
      chips,
      h("span.se-inline", {}, input, renderButton("Add", addPendingChoices, { "data-key": `${key}.add-choices` })),
    ),
    missing.length > 0 &&
      h(
        "div.se-chips",
        {},
        missing.map((choice) =>
          renderButton(`+ ${choice}`, () => add([choice]), { "aria-label": `Add ${choice}` }, ".ghost"),
        ),
      ),
    !workflowChoices?.length &&
      h(
        "p.muted.small",
        {},
        'Numbers, true, false and null keep their type. For a string that looks like one of them, add quotes: "1".',
      ),
  );
}

function renderParameterForm(view, parameter) {
  const { draft } = view;
  const { key } = parameter;
  const renderInput = (label, name, placeholder, classes) =>
    renderLabeledField(label, renderBoundInput(view, key, label, parameter, name, placeholder), classes);
  const setType = (type) => {
    if (hasChoices({ type }) !== hasChoices(parameter)) parameter.default = "";
    parameter.type = type;
  };
  const defaults = [...new Set(["", ...parameter.choices, parameter.default])].map((choice) => [
    choice,
    choice || "None set",
  ]);
  const values = hasChoices(parameter)
    ? renderLabeledField(
        "Default",
        renderSelect(
          view,
          `${key}.default`,
          "Default",
          defaults,
          parameter.default,
          (choice) => void (parameter.default = choice),
        ),
      )
    : [
        renderInput("From", "low"),
        renderInput("To", "high"),
        renderInput("Step", "step", parameter.type === "int" ? "1" : "None"),
        renderInput("Default", "default", "None"),
        renderCheckbox(view, `${key}.log`, "Log scale", parameter.log, (isChecked) => void (parameter.log = isChecked)),
      ];
  const dependents = draft.collectDependentKeys(parameter);
  const { rows, addControl } = renderClausesForm(
    view,
    key,
    parameter.when,
    draft.parameters.filter((other) => !dependents.has(other.key)),
    "Add a condition",
  );
  const remove = () =>
    view.applyChange(() => draft.removeParameter(parameter), {
      focus: "undo",
      message: `Removed ${parameter.name}`,
      namedCount: 1,
    });
  const addDependent = () => view.addAndReveal(() => draft.addParameter([draft.createClause(parameter)]));
  return h(
    "div.se-form",
    {},
    h(
      "div.se-fields",
      {},
      renderInput("Name", "name", "", ".extra-wide"),
      renderLabeledField(
        "Type",
        renderSelect(view, `${key}.type`, "Type", TYPES, parameter.type, setType),
        ".extra-wide",
      ),
      values,
    ),
    hasChoices(parameter) && renderChoicesForm(view, parameter),
    view.renderErrors(parameter),
    rows.length > 0 && h("fieldset", {}, h("legend", {}, "Active only if"), rows),
    h(
      "div.row.space-between",
      {},
      h(
        "div.row",
        {},
        addControl,
        !view.workflowParameters.length && renderButton("Add a dependent hyperparameter", addDependent),
      ),
      renderButton("Remove the hyperparameter", remove, {}, ".danger"),
    ),
  );
}

/** `getImpliedConditions` returns the descriptions of the clauses that the enclosing groups already show. */
export function renderParameterRow(view, parameter, getImpliedConditions) {
  const [histogram, activeFraction] = [
    h("span.se-histogram", { "aria-hidden": "true" }),
    h("span.se-active-fraction", { title: "Fraction of random configurations in which it is active" }),
  ];
  const summary = h(
    "summary",
    { "data-key": `${parameter.key}.row` },
    view.renderReactiveText("span.se-name", () => parameter.name || "Unnamed"),
    h("span.badge", {}, BADGES[parameter.type]),
    view.renderReactiveText("span.se-description", () =>
      describeParameter(view.draft, parameter, getImpliedConditions),
    ),
    activeFraction,
    histogram,
  );
  const errors = view.renderErrors(parameter);
  const item = h(
    "div.se-item",
    {},
    view.renderCollapsible("details.se-row", parameter.key, summary, () => renderParameterForm(view, parameter)),
    errors,
  );
  view.watch(() => {
    const distribution = view.distributions.get(parameter.key);
    item.classList.toggle("invalid", errors.textContent !== "");
    activeFraction.textContent =
      distribution && distribution.active < 1 ? `${Math.round(100 * distribution.active)}%` : "";
    histogram.replaceChildren(
      ...(distribution?.bars ?? []).map((height) => h("i", { style: `height: ${100 * height}%` })),
    );
  });
  return item;
}
