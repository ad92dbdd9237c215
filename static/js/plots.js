// Renders the Plotly figures embedded in the page as JSON, and redraws those whose JSON changes.
const CONFIG = {
  displaylogo: false,
  showSendToCloud: false,
  showTips: false,
  doubleClick: false,
  modeBarButtons: [["toImage"]],
  toImageButtonOptions: { scale: 2 },
};
const NARROW_WIDTH_PX = 400;
const touchOnly = matchMedia("(hover: none)");
const plots = new Map(); // plot element -> its last figure JSON and zoom ranges
let colorCache = new Map();

function resolveColor(value) {
  if (!value.startsWith("var(--")) return value;
  if (!colorCache.has(value)) {
    const probe = document.body.appendChild(document.createElement("i"));
    probe.style.color = value;
    colorCache.set(value, getComputedStyle(probe).color);
    probe.remove();
  }
  return colorCache.get(value);
}

function reviveColors(key, value) {
  if (key === "colorscale") return value.map(([stop, name]) => [stop, resolveColor(name)]);
  return key.endsWith("color") && typeof value === "string" ? resolveColor(value) : value;
}

const resizeObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const plot = plots.get(target);
    if (plot && target.clientWidth && plot.width !== target.clientWidth) drawPlot(target);
  }
});

function resetZoom(element) {
  plots.get(element).zoom = {};
  drawPlot(element);
}

function addPlotListeners(element, plot) {
  const resetButton = Object.assign(document.createElement("button"), { type: "button", textContent: "Reset zoom" });
  resetButton.className = "button small reset-zoom";
  resetButton.hidden = true;
  resetButton.addEventListener("click", () => resetZoom(element));
  plot.resetButton = element.appendChild(resetButton);

  // Plotly's `uirevision` resets the zoom when a new figure has another axis range, so track the zoom here.
  element.on("plotly_relayout", (change) => {
    for (const key of Object.keys(change)) {
      const [, axis, setting] = key.match(/^([xy]axis\d*)\.(range|autorange)/) ?? [];
      if (setting === "range") plot.zoom[axis] = [...element.layout[axis].range];
      else if (setting) delete plot.zoom[axis];
    }
    resetButton.hidden = !Object.keys(plot.zoom).length;
  });
  element.on("plotly_doubleclick", () => resetZoom(element));
  element.on("plotly_click", ({ points }) => dispatchPlotEvent(element, "trialclick", points[0].customdata));
  element.on("plotly_selected", (selection) => dispatchPlotEvent(element, "brush", selection?.range));
  element.addEventListener("pointerdown", () => (plot.isDragging = true));
  resizeObserver.observe(element);
}

function dispatchPlotEvent(element, name, detail) {
  if (detail !== undefined) element.dispatchEvent(new CustomEvent(name, { bubbles: true, detail }));
}

async function drawPlot(element) {
  const plot = plots.get(element) ?? { zoom: {} };
  plots.set(element, plot);
  plot.source = element.nextElementSibling.textContent;
  plot.width = element.clientWidth;
  const { data, layout } = JSON.parse(plot.source, reviveColors);

  const axesKey = `${layout.xaxis.title.text} ${layout.yaxis.title.text} ${layout.yaxis.type}`;
  if (axesKey !== plot.axesKey) plot.zoom = {};
  plot.axesKey = axesKey;
  for (const [axis, range] of Object.entries(plot.zoom)) {
    layout[axis] = { ...layout[axis], range: [...range], autorange: false };
  }
  // Preserve legend toggles by trace name, because trace indexes change between updates.
  const hidden = new Set(element.data?.filter((trace) => trace.visible === "legendonly").map((trace) => trace.name));
  for (const trace of data) if (hidden.has(trace.name)) trace.visible = "legendonly";
  if (plot.width < NARROW_WIDTH_PX) Object.assign(layout.legend, { x: -0.2, font: { size: 11 } }); // fits two legend columns
  if (touchOnly.matches) layout.dragmode = false; // dragging would block touch scrolling

  await Plotly.react(element, data, { ...layout, width: plot.width, height: element.clientHeight }, CONFIG);
  if (!plot.resetButton) addPlotListeners(element, plot);
  plot.resetButton.hidden = !Object.keys(plot.zoom).length;
}

async function redrawChangedPlots() {
  for (const element of plots.keys()) {
    if (element.isConnected) continue;
    resizeObserver.unobserve(element);
    Plotly.purge(element);
    plots.delete(element);
  }
  for (const element of document.querySelectorAll(".plot > div")) {
    const plot = plots.get(element);
    if (!element.isConnected || plot?.isDragging || plot?.source === element.nextElementSibling.textContent) continue;
    await drawPlot(element);
    await new Promise((resolve) => setTimeout(resolve));
  }
}

// A redraw would interrupt a drag, so it is deferred until the pointer is released.
for (const name of ["pointerup", "pointercancel"]) {
  addEventListener(name, () =>
    setTimeout(() => {
      for (const plot of plots.values()) plot.isDragging = false;
      redrawChangedPlots();
    }, 50),
  );
}
document.addEventListener("liveupdate", redrawChangedPlots);
document.addEventListener("themechange", () => {
  colorCache = new Map();
  for (const plot of plots.values()) plot.source = null;
  redrawChangedPlots();
});
redrawChangedPlots();
