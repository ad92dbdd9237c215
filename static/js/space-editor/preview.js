import { renderButton, h } from "./dom.js";

/** A list of random sample configurations. `show` takes the server's validation response. */
export function createPreview(resample) {
  const [list, note] = [h("ol"), h("span.muted.small")];
  const element = h(
    "details.se-preview",
    { open: true, hidden: true },
    h("summary", {}, "Sample configurations"),
    list,
    h("div.row", {}, renderButton("Draw again", resample), note),
  );

  function show({ samples, allowed }) {
    list.ariaHidden = samples ? null : "true"; // stale samples keep their height, to avoid a layout shift
    if (!samples) return void (note.textContent = "Samples appear once the space is complete.");
    element.hidden = false;
    const renderParameters = (sample) => sample.map(([name, value]) => h("span", {}, `${name} `, h("b", {}, value)));
    list.replaceChildren(...samples.map((sample) => h("li", {}, renderParameters(sample))));
    const percentage = allowed < 0.01 ? "under 1%" : `${Math.floor(100 * allowed)}%`;
    if (allowed === 1) note.textContent = "These are random samples. The search chooses its configurations from the results.";
    else if (allowed) note.textContent = `The constraints allow ${percentage} of random configurations.`;
    else note.textContent = "No random configuration met the constraints. They may rule out everything.";
    note.className = allowed ? "muted small" : "errorlist";
  }
  return { element, show };
}
