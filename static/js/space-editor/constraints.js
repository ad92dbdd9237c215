// The forms of conditions and constraints.
import { renderBoundInput, renderSelect, renderTextInput, renderCheckbox } from "./controls.js";
import { renderButton, h } from "./dom.js";
import { hasChoices, getParameterReferences, splitValues } from "./draft.js";

const DISJUNCTION_FORMAT = new Intl.ListFormat("en-GB", { type: "disjunction" });
const CONSTRAINT_KINDS = [
  ["forbid", "Forbid a combination of values"],
  ["sum", "Keep a weighted sum in a range"],
  ["product", "Keep a product of powers in a range"],
];

export function describeClause(draft, { parameter, values, min, max }) {
  const bounds = [min && `at least ${min}`, max && `at most ${max}`].filter(Boolean);
  return `${draft.findByKey(parameter)?.name} is ${(values ? DISJUNCTION_FORMAT.format(values) : bounds.join(" and ")) || "…"}`;
}

const renderParameterSelect = (view, key, candidates, reference, setValue) =>
  renderSelect(
    view,
    `${key}.parameter`,
    "Hyperparameter",
    candidates.map((candidate) => [candidate, () => candidate.name]),
    view.draft.findByKey(reference.parameter),
    setValue,
  );

const renderRemoveButton = (view, list, reference, label, focus) =>
  renderButton(
    "Remove",
    () => view.applyChange(() => void list.splice(list.indexOf(reference), 1), { focus }),
    { "aria-label": label },
    ".ghost",
  );

const renderBounds = (view, key, owner) => [
  renderBoundInput(view, key, "At least", owner, "min", "at least"),
  "to",
  renderBoundInput(view, key, "At most", owner, "max", "at most"),
];

function renderClauseValues(view, key, clause, parent) {
  if (!clause.values) return renderBounds(view, key, clause);
  if (!hasChoices(parent)) {
    return renderTextInput(
      view,
      `${key}.values`,
      "Values",
      clause.values.join(", "),
      (text) => (clause.values = splitValues(text)),
      "1, 2, 3",
    );
  }
  const choices = [...new Set([...parent.choices, ...clause.values])];
  return choices.map((choice) =>
    renderCheckbox(view, `${key}.is.${choice}`, choice, clause.values.includes(choice), (isChecked) => {
      clause.values = choices.filter((value) => (value === choice ? isChecked : clause.values.includes(value)));
    }),
  );
}

/** Render the rows of a conjunction of `clauses`, and a button that adds a clause. */
export function renderClausesForm(view, key, clauses, candidates, addLabel) {
  const rows = clauses.map((clause, index) => {
    const [rowKey, parent] = [`${key}.when.${index}`, view.draft.findByKey(clause.parameter)];
    const operators = [
      [true, "is one of"],
      [false, "is from"],
    ];
    return h(
      "div.se-clause",
      {},
      index > 0 && "and",
      renderParameterSelect(
        view,
        rowKey,
        candidates,
        clause,
        (candidate) => void Object.assign(clause, view.draft.createClause(candidate)),
      ),
      parent.type === "categorical" && clause.values
        ? "is"
        : renderSelect(
            view,
            `${rowKey}.form`,
            "Test",
            operators,
            Boolean(clause.values),
            (isList) => void (clause.values = isList ? [] : null),
          ),
      renderClauseValues(view, rowKey, clause, parent),
      renderRemoveButton(view, clauses, clause, "Remove this condition", `${key}.add`),
    );
  });
  const unused = candidates.filter((candidate) => !clauses.some((clause) => clause.parameter === candidate.key));
  const next = unused.find(hasChoices) ?? unused[0];
  const focus = `${key}.when.${clauses.length}.parameter`;
  const add = () => view.applyChange(() => void clauses.push(view.draft.createClause(next)), { focus });
  return { rows, addControl: next && renderButton(addLabel, add, { "data-key": `${key}.add` }) };
}

function renderTermsForm(view, constraint) {
  const { key, terms, kind } = constraint;
  const candidates = view.draft.parameters;
  const rows = terms.map((term, index) => {
    const rowKey = `${key}.term.${index}`;
    const weight = renderBoundInput(view, rowKey, kind === "sum" ? "Weight" : "Power", term, "weight");
    const parameter = renderParameterSelect(
      view,
      rowKey,
      candidates,
      term,
      (candidate) => void (term.parameter = candidate.key),
    );
    const parts =
      kind === "sum"
        ? [index > 0 && "+", weight, "×", parameter]
        : [index > 0 && "×", parameter, "to the power", weight];
    return h("div.se-clause", {}, parts, renderRemoveButton(view, terms, term, "Remove this term", `${key}.add`));
  });
  const unused = candidates.filter((candidate) => !terms.some((term) => term.parameter === candidate.key));
  const next = unused.find((candidate) => candidate.type !== "categorical") ?? unused[0];
  const focus = `${key}.term.${terms.length}.parameter`;
  const add = () => view.applyChange(() => void terms.push({ parameter: next.key, weight: "1" }), { focus });
  return {
    rows: [rows, h("div.se-clause", {}, "stays from", renderBounds(view, key, constraint))],
    addControl: next && renderButton("Add a term", add, { "data-key": `${key}.add` }),
  };
}

export function renderConstraintForm(view, constraint, index) {
  const { draft } = view;
  const { key } = constraint;
  const setKind = (kind) => {
    constraint.kind = kind;
    constraint[getParameterReferences(constraint) === constraint.when ? "terms" : "when"] = [];
  };
  const { rows, addControl } =
    constraint.kind === "forbid"
      ? renderClausesForm(view, key, constraint.when, draft.parameters, "Add a condition")
      : renderTermsForm(view, constraint);
  const remove = () => view.applyChange(() => void draft.constraints.splice(index, 1), { focus: "add-constraint" });
  return h(
    "div.se-form.se-constraint",
    { role: "group", "aria-label": `Constraint ${index + 1}` },
    h(
      "div",
      {},
      h(
        "div.se-clause",
        {},
        h("b", {}, `Constraint ${index + 1}`),
        renderSelect(view, `${key}.kind`, "Kind", CONSTRAINT_KINDS, constraint.kind, setKind),
      ),
      rows,
    ),
    view.renderErrors(constraint),
    h("div.row.space-between", {}, addControl, renderButton("Remove the constraint", remove, {}, ".ghost")),
  );
}
