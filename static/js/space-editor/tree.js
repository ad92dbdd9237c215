// Renders parameters as a tree: each is nested under its parent parameter, grouped by condition.
import { formatCount, h } from "./dom.js";
import { renderParameterRow } from "./parameter.js";
import { describeClause } from "./constraints.js";

const MAX_EXPANDED_PARAMETERS = 12; // up to this size, all groups start expanded

/** Map each parameter's key to the clause on its deepest parent. */
export function findParentClauses(draft) {
  const [depths, parentClauses] = [new Map(), new Map()];
  function getDepth({ key, when }) {
    if (!depths.has(key)) {
      const parents = when.map((clause) => getDepth(draft.findByKey(clause.parameter)));
      const deepest = Math.max(-1, ...parents);
      depths.set(key, deepest + 1);
      parentClauses.set(key, when[parents.indexOf(deepest)]);
    }
    return depths.get(key);
  }
  draft.parameters.forEach(getDepth);
  return parentClauses;
}

export const getGroupKey = ({ parameter, values, min, max }) => JSON.stringify([parameter, values ?? [min, max]]);

export function renderTree(view) {
  const { draft } = view;
  const parentClauses = findParentClauses(draft);
  const children = Map.groupBy(draft.parameters, ({ key }) => parentClauses.get(key)?.parameter);
  const getDescendants = (parameter) =>
    (children.get(parameter.key) ?? []).flatMap((child) => [child, ...getDescendants(child)]);

  function renderBranch(parameter, ancestorClauses) {
    const groups = Map.groupBy(children.get(parameter.key) ?? [], ({ key }) => getGroupKey(parentClauses.get(key)));
    const row = renderParameterRow(view, parameter, () =>
      ancestorClauses.map((clause) => describeClause(draft, clause)),
    );
    row.style.setProperty("--depth", ancestorClauses.length);
    const countValues = ([, [first]]) => parentClauses.get(first.key).values?.length ?? 0; // groups shared by several choices sort last
    const sorted = [...groups].sort((first, second) => countValues(first) - countValues(second));
    return [row, ...sorted.map(([key, members]) => renderGroup(key, members, ancestorClauses))];
  }

  function renderGroup(key, members, ancestorClauses) {
    const clause = structuredClone(parentClauses.get(members[0].key));
    const descendants = members.flatMap((member) => [member, ...getDescendants(member)]);
    const names = view.renderReactiveText("span.se-description", () =>
      descendants.map(({ name }) => name.split(".").at(-1)).join(", "),
    );
    const description = view.renderReactiveText("b", () => describeClause(draft, clause));
    const summary = h(
      "summary",
      { "data-key": key },
      h("span.se-condition", {}, "If ", description),
      names,
      h("span.se-count", {}, formatCount(descendants.length, "hyperparameter")),
    );
    const renderBody = () =>
      h(
        "div",
        {},
        members.map((member) => renderBranch(member, [...ancestorClauses, clause])),
      );
    const details = view.renderCollapsible(
      "details.se-group",
      key,
      summary,
      renderBody,
      draft.parameters.length <= MAX_EXPANDED_PARAMETERS,
    );
    details.style.setProperty("--depth", ancestorClauses.length + 1);
    view.watch(() =>
      details.classList.toggle(
        "invalid",
        descendants.some(({ key }) => view.errors.has(key)),
      ),
    );
    return details;
  }

  const query = view.search.trim().toLowerCase();
  const rows = query
    ? draft.parameters
        .filter((parameter) => view.isOpen(parameter.key) || parameter.name.toLowerCase().includes(query))
        .map((parameter) => renderParameterRow(view, parameter, () => []))
    : (children.get(undefined) ?? []).map((parameter) => renderBranch(parameter, []));
  const emptyMessage = query
    ? "No hyperparameter name matches the search."
    : "No hyperparameters yet. Add one, load a saved space, or paste JSON or YAML.";
  return h("div.se-tree", {}, rows.length ? rows : h("p.se-empty", {}, emptyMessage));
}
