// Draws each element that has a data-chart, which service/drawing.py writes. Legends are HTML, so they wrap as text does.
const UNITS = {
  number: [[1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"], [1, ""]],
  bytes: [[1e12, " TB"], [1e9, " GB"], [1e6, " MB"], [1e3, " KB"], [1, " B"]],
  seconds: [[86400, " d"], [3600, " h"], [60, " min"], [1, " s"], [0.001, " ms"]],
  percent: [[0.01, "%"]],
};

Chart.defaults.font = { ...Chart.defaults.font, family: getComputedStyle(document.body).fontFamily, size: 12 };
Chart.defaults.color = "#566170";
Chart.defaults.borderColor = "#edf0f3";
Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.plugins.legend.display = false;

function inUnits(value, unit) {
  if (value === 0) return "0";
  const [size, name] = UNITS[unit].find(([size]) => Math.abs(value) >= size) ?? UNITS[unit].at(-1);
  return `${Number((value / size).toPrecision(unit === "seconds" ? 3 : 6))}${name}`;
}

// Returns round numbers for a logarithmic axis. Chart.js's own ticks are uneven, and their labels collide.
function roundTicks({ min, max }) {
  const lowest = Math.floor(Math.log10(min));
  const decades = Math.ceil(Math.log10(max)) - lowest + 1;
  return Array.from({ length: decades }, (_, step) => 10 ** (lowest + step))
    .flatMap((power) => (decades > 4 ? [power] : [power, 2 * power, 5 * power]))
    .filter((value) => min <= value && value <= max)
    .map((value) => ({ value }));
}

function scale(axis) {
  return {
    type: axis.log ? "logarithmic" : "linear",
    beginAtZero: axis.from_zero && !axis.log,
    title: { display: true, text: axis.log ? `${axis.label} (log scale)` : axis.label },
    ticks: {
      callback: (value) => inUnits(value, axis.unit),
      precision: axis.whole && axis.unit !== "percent" ? 0 : undefined,
      maxTicksLimit: 8,
      maxRotation: 0,
      autoSkipPadding: 12,
    },
    afterBuildTicks: (built) => {
      if (axis.log) built.ticks = roundTicks(built);
    },
  };
}

function lineChart({ x, y, series }) {
  const datasets = series.map(({ name, colour, style, points }) => {
    const isGap = (index) => (points[index]?.[1] ?? null) === null;
    const isAlone = (index) => isGap(index - 1) && isGap(index + 1);
    return {
      label: name,
      data: points.map(([x, y]) => ({ x, y })),
      borderColor: colour,
      backgroundColor: colour,
      borderWidth: style === "reference" ? 1.5 : 2,
      borderDash: style === "reference" ? [5, 4] : [],
      pointRadius: points.map((_, index) => (style === "dots" || isAlone(index) ? 3 : 0)),
    };
  });
  const callbacks = {
    title: ([item]) => `${x.label}: ${inUnits(item.parsed.x, x.unit)}`,
    label: (item) => `${inUnits(item.parsed.y, y.unit)}  ${item.dataset.label}`,
  };
  const options = {
    scales: { x: scale(x), y: scale(y) },
    interaction: { mode: "nearest", intersect: false },
    plugins: { tooltip: { callbacks } },
  };
  return { type: "line", data: { datasets }, options };
}

const drawnCharts = new Map(); // by element: its chart, and the description that it was drawn from

function drawCharts() {
  for (const [plot, { chart, description }] of drawnCharts) {
    if (plot.isConnected && plot.dataset.chart === description) continue;
    chart.destroy();
    drawnCharts.delete(plot);
  }
  for (const plot of document.querySelectorAll("[data-chart]")) {
    if (drawnCharts.has(plot)) continue;
    const description = plot.dataset.chart;
    const config = lineChart(JSON.parse(description));
    plot.replaceChildren(document.createElement("canvas"));
    drawnCharts.set(plot, { chart: new Chart(plot.firstChild, config), description });
  }
}

drawCharts();
