// Refreshes the plan preview when the setup form changes.
const form = document.getElementById("setup");
const plan = document.getElementById("plan");
const fields = form.elements;
const featureCheckboxes = [...form.querySelectorAll("[name=features]")];
const targetBadge = Object.assign(document.createElement("span"), {
  className: "badge running",
  textContent: "to predict",
});
let optionsChanged = false;
let excludedByPlan = new Set();

function getFeatureCheckbox(name) {
  return featureCheckboxes.find((checkbox) => checkbox.value === name);
}

function keepColumn(name) {
  getFeatureCheckbox(name).checked = true;
  form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "keep", value: name }));
}

function markTarget() {
  const target = fields.target.value;
  for (const checkbox of featureCheckboxes) {
    checkbox.hidden = checkbox.value === target;
    if (checkbox.hidden) checkbox.closest("tr").querySelector("th").append(" ", targetBadge);
  }
}

function refreshPlan() {
  markTarget();
  htmx.trigger(plan, "replan");
}

// Entering a time budget clears the default trial budget, which would otherwise end the study first.
let isTrialCountEdited = false;
fields.trials.addEventListener("input", () => (isTrialCountEdited = true));
fields.minutes.addEventListener("input", () => {
  if (!isTrialCountEdited) fields.trials.value = fields.minutes.value ? "" : fields.trials.defaultValue;
});

form.addEventListener("change", ({ target }) => {
  if (target.name === "features" && excludedByPlan.has(target.value)) keepColumn(target.value);
  if (target.name === "kind") document.getElementById("apply-kinds").hidden = false;
  else if (!target.name.startsWith("reading.")) {
    optionsChanged ||= ["method", "discarding", "trials"].includes(target.name);
    refreshPlan();
  }
});

plan.addEventListener("htmx:configRequest", ({ detail }) => {
  if (optionsChanged) detail.headers["HX-Options-Changed"] = "yes";
});
plan.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.shouldSwap) optionsChanged = false;
});

// Show a checked column that the plan excludes as indeterminate.
plan.addEventListener("htmx:afterSwap", () => {
  const excludedColumns = new Set(
    [...plan.querySelectorAll("[data-keep-column]")].map(({ dataset }) => dataset.keepColumn),
  );
  for (const checkbox of featureCheckboxes)
    checkbox.indeterminate = checkbox.checked && excludedColumns.has(checkbox.value);
  excludedByPlan = excludedColumns;
});

// Hide the dataset notices that a question about the target supersedes.
plan.addEventListener("htmx:afterSwap", () => {
  const indexes = plan.querySelector("[data-superseded-notices]")?.dataset.supersededNotices.split(" ") ?? [];
  for (const notice of form.querySelectorAll("[data-notice-index]"))
    notice.hidden = indexes.includes(notice.dataset.noticeIndex);
});

plan.addEventListener("click", ({ target: { dataset } }) => {
  if (dataset.dropColumn) getFeatureCheckbox(dataset.dropColumn).checked = false;
  else if (dataset.keepColumn) keepColumn(dataset.keepColumn);
  else if (dataset.validation)
    [fields.split_by.value, fields.validation.value] = [dataset.splitBy ?? "", dataset.validation];
  else return;
  refreshPlan();
});

markTarget();
