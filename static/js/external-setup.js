// Refreshes the dependent sections of the setup form for external, manual and plug-in studies.
document.addEventListener("change", ({ target: { form, name } }) => {
  if (["method", "discarding", "trials"].includes(name)) htmx.trigger(form, "options-changed");
  if (["space", "method", "seed", "past"].includes(name)) htmx.trigger(form, "past-changed");
});
