// The search space being edited, with the schema of hpo_web/spaces/drafts.py. Conditions and
// constraints refer to a parameter by its `key`, which is stable when the parameter is renamed.
let lastKey = 0;
const generateKey = () => ++lastKey;

export const hasChoices = ({ type }) => type === "categorical" || type === "ordinal";
export const getParameterReferences = (constraint) =>
  constraint.kind === "forbid" ? constraint.when : constraint.terms;

/** Split `text` at the commas that are outside double quotes. */
export const splitValues = (text) =>
  [...text.matchAll(/\s*("(?:[^"\\]|\\.)*"|[^,]+)/g)].map(([, value]) => value.trim()).filter(Boolean);

export class Draft {
  constructor({ parameters, constraints }) {
    this.parameters = parameters.map((parameter) => ({ ...structuredClone(parameter), key: generateKey() }));
    this.constraints = constraints.map((constraint) => ({ ...structuredClone(constraint), key: generateKey() }));
    const references = [
      ...this.parameters.flatMap((parameter) => parameter.when),
      ...this.constraints.flatMap(getParameterReferences),
    ];
    for (const reference of references) reference.parameter = this.findByName(reference.parameter).key;
  }

  findByName = (name) => this.parameters.find((parameter) => parameter.name === name);
  findByKey = (key) => this.parameters.find((parameter) => parameter.key === key);
  takeSnapshot = () => JSON.stringify([this.parameters, this.constraints]);

  restore(snapshot) {
    [this.parameters, this.constraints] = JSON.parse(snapshot);
  }

  /** Serialize for the server. Choices that are typed but not yet added are included, so that none is lost. */
  toJSON() {
    const replaceKeysWithNames = (references) =>
      references.map((reference) => ({ ...reference, parameter: this.findByKey(reference.parameter)?.name ?? "" }));
    return {
      parameters: this.parameters.map(({ key, pendingText = "", ...fields }) => ({
        ...fields,
        name: fields.name.trim(),
        choices: [...fields.choices, ...splitValues(pendingText)],
        when: replaceKeysWithNames(fields.when).map(trimParameterName),
      })),
      constraints: this.constraints.map(({ key, ...fields }) => ({
        ...fields,
        when: replaceKeysWithNames(fields.when).map(trimParameterName),
        terms: replaceKeysWithNames(fields.terms).map(trimParameterName),
      })),
    };
  }

  /** The keys of `parameter` and of all its transitive dependents. */
  collectDependentKeys(parameter) {
    const keys = new Set([parameter.key]);
    for (const key of keys) {
      for (const child of this.parameters)
        if (child.when.some((clause) => clause.parameter === key)) keys.add(child.key);
    }
    return keys;
  }

  addParameter(when = []) {
    let number = 1;
    while (this.findByName(`x${number}`)) number++;
    const defaults = { type: "float", low: "0", high: "1", log: false, step: "", choices: [], default: "" };
    this.parameters.push({ ...defaults, name: `x${number}`, when: structuredClone(when), key: generateKey() });
    return this.parameters.at(-1);
  }

  /** Copy the workflow parameter `template`. Returns null if its name is taken or its condition is unsatisfiable. */
  instantiate(template) {
    const when = template.when.map((clause) => {
      const parent = this.findByName(clause.parameter);
      const values = clause.values?.filter((value) => !parent || !hasChoices(parent) || parent.choices.includes(value));
      return { ...clause, parameter: parent?.key, values: values ?? null };
    });
    const isSatisfiable = when.every((clause) => clause.parameter && clause.values?.length !== 0);
    return isSatisfiable && !this.findByName(template.name)
      ? { ...structuredClone(template), when, key: generateKey() }
      : null;
  }

  /** Add `choice`, and restore the default workflow parameters that it activates. */
  addChoice(parameter, choice, workflowParameters) {
    if (parameter.choices.includes(choice)) return;
    parameter.choices.push(choice);
    const restoredNames = new Set();
    for (const { parameter: candidate, in_default_space: isInDefaultSpace } of workflowParameters) {
      const isActivated = candidate.when.some(
        (clause) => clause.parameter === parameter.name && clause.values?.includes(choice),
      );
      const clause =
        isActivated && this.findByName(candidate.name)?.when.find((clause) => clause.parameter === parameter.key);
      if (clause) clause.values?.push(choice);
      const shouldRestore =
        isInDefaultSpace && (isActivated || candidate.when.some((clause) => restoredNames.has(clause.parameter)));
      const restored = shouldRestore && this.instantiate(candidate);
      if (restored) {
        this.parameters.push(restored);
        restoredNames.add(candidate.name);
      }
    }
  }

  removeParameter(parameter) {
    const removedKeys = this.collectDependentKeys(parameter);
    this.parameters = this.parameters.filter((other) => !removedKeys.has(other.key));
    this.constraints = this.constraints.filter(
      (constraint) => !getParameterReferences(constraint).some((reference) => removedKeys.has(reference.parameter)),
    );
  }

  /** Remove `choice`, and the parameters and constraints that applied only to it. */
  removeChoice(parameter, choice) {
    parameter.choices = parameter.choices.filter((other) => other !== choice);
    if (parameter.default === choice) parameter.default = "";
    const isOrphaned = ({ when }) => {
      const clause = when.find((clause) => clause.parameter === parameter.key && clause.values?.includes(choice));
      if (clause) clause.values = clause.values.filter((other) => other !== choice);
      return clause?.values.length === 0;
    };
    this.constraints = this.constraints.filter((constraint) => !isOrphaned(constraint));
    for (const orphan of this.parameters.filter(isOrphaned)) this.removeParameter(orphan);
  }

  createClause(parent) {
    const range = hasChoices(parent)
      ? { values: parent.choices.slice(0, 1), min: "" }
      : { values: null, min: parent.low };
    return { parameter: parent.key, max: "", ...range };
  }

  addConstraint() {
    this.constraints.push({ kind: "forbid", when: [], terms: [], min: "", max: "", key: generateKey() });
    return this.constraints.at(-1);
  }
}

const trimParameterName = (reference) => ({ ...reference, parameter: reference.parameter.trim() });
