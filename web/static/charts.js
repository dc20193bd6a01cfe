// Draws the figures that the server put in each `.chart`, in the page's colours.

let loading;

// Plotly is large, so it is fetched only once there is a chart, and holds nothing else up.
function plotly() {
  return (loading ??= new Promise((resolve) => {
    const script = Object.assign(document.createElement("script"), { src: "/static/plotly.min.js" });
    script.onload = () => resolve(window.Plotly);
    document.head.append(script);
  }));
}

async function draw(chart) {
  const Plotly = await plotly();
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(name).trim();
  const themed = (key, value) => (key === "color" && value.startsWith?.("--") ? colour(value) : value);
  const { x, link, targets, data, layout } = JSON.parse(chart.querySelector("script").text, themed);
  const axis = { gridcolor: colour("--line"), zeroline: false, automargin: true, ticklabelstandoff: 5 };
  const ticks = Math.max(3, Math.floor(chart.clientWidth / (x.at(-1).includes(".dev") ? 110 : 50)));
  const template = {
    layout: {
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { color: colour("--quiet"), family: style.fontFamily, size: 12 },
      hovermode: "closest",
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger must still scroll the page.
      hoverlabel: { bgcolor: colour("--card"), bordercolor: colour("--edge"), font: { color: style.color }, align: "left" },
      xaxis: { ...axis, showgrid: false, tickangle: 0, nticks: ticks },
      yaxis: { ...axis, fixedrange: true },
    },
  };
  const traces = data.map((trace) => ({ ...trace, x }));
  await Plotly.newPlot(chart, traces, { ...layout, template }, { responsive: true, displayModeBar: false });
  chart.on("plotly_click", ({ points }) => location.assign(link + encodeURIComponent(targets[points[0].pointIndex])));
}

const drawAll = (root) => root.querySelectorAll(".chart").forEach(draw);

drawAll(document);
addEventListener("refreshed", (event) => drawAll(event.target));
addEventListener("outdated", (event) => event.target.querySelectorAll(".chart").forEach((chart) => window.Plotly?.purge(chart)));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawAll(document));
