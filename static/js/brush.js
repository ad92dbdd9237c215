// Converts a selection on the parallel coordinates plot into filters on the axes that it intersects.
import { navigate } from "./polling.js";

function getValueAtHeight({ low, high, log }, height) {
  const value = log ? low * (high / low) ** height : low + (high - low) * height;
  const digits = log ? 3 : 3 + Math.max(0, Math.ceil(Math.log10(Math.abs(value) / (high - low))) || 0);
  return Number(value.toPrecision(Math.min(digits, 15)));
}

document.addEventListener("brush", ({ target, detail: { x, y } }) => {
  const axes = target.layout.meta;
  const [left, right, bottom, top] = [Math.min(...x), Math.max(...x), Math.min(...y), Math.max(...y)];
  const nearestAxisIndex = Math.min(Math.round((left + right) / 2), axes.length - 1);
  const query = new URLSearchParams(location.search);
  query.delete("page");
  for (const [axisIndex, axis] of axes.entries()) {
    if (axisIndex !== nearestAxisIndex && (axisIndex < left || axisIndex > right)) continue;
    for (const operator of ["min", "max", "is"]) query.delete(`${operator}:${axis.key}`);
    if (axis.choice) {
      const lastChoiceIndex = Math.min(Math.floor(top * axis.high), axis.high);
      for (let choiceIndex = Math.max(0, Math.ceil(bottom * axis.high)); choiceIndex <= lastChoiceIndex; choiceIndex++)
        query.append(`is:${axis.key}`, choiceIndex);
    } else {
      // Omit a bound at the end of the axis, so that the outliers clipped to that end are included.
      if (bottom > 0) query.set(`min:${axis.key}`, getValueAtHeight(axis, bottom));
      if (top < 1 && top > 0) query.set(`max:${axis.key}`, getValueAtHeight(axis, top));
    }
  }
  Plotly.relayout(target, { selections: [] });
  navigate(`?${query}`);
});
