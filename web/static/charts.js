// Draws the figures that the server put in `data-figure`, in the page's colours.

function draw(root) {
  const style = getComputedStyle(document.body);
  const axis = { gridcolor: style.getPropertyValue("--line"), zeroline: false, automargin: true };
  const template = {
    layout: {
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { color: style.color, family: style.fontFamily },
      hovermode: "closest",
      xaxis: { ...axis, showgrid: false },
      yaxis: { ...axis, fixedrange: true },
    },
  };
  for (const chart of root.querySelectorAll("[data-figure]")) {
    const { data, layout } = JSON.parse(chart.dataset.figure);
    Plotly.newPlot(chart, data, { ...layout, template }, { responsive: true, displayModeBar: false });
    chart.on("plotly_click", ({ points }) => location.assign(`/runs/${points[0].customdata}`));
  }
}

// After `live.js` has noted the markup as the server sent it.
addEventListener("DOMContentLoaded", () => draw(document));
addEventListener("refreshed", (event) => draw(event.target));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => draw(document));
