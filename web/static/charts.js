// Draws the figures that the server put in each `.chart`, in the page's colours.

import { addressOf } from "./address.js";
import { unpack } from "./packed.js";

// All in pixels.
const CROWDED = 30; // With less room for each build, marks are small.
const SMALL_MARK = 9;
const BUILD_WIDTH = 14; // The least that a finger is asked to hit.
const TAP_SLIP = 10;
const LABELS = 100; // Beside the plot.
const LEAST_SPAN = 0.06; // Of a fitted axis, as a share of its values: noise stays flat, and a step of 3% stands out.
const chosenViews = new Map(); // They outlast a refresh.
let loading;

// Plotly is large, so it is fetched only once there is a chart, and holds nothing else up.
function plotly() {
  return (loading ??= new Promise((resolve) => {
    const script = Object.assign(document.createElement("script"), { src: new URL("plotly.min.js", import.meta.url) });
    script.onload = () => resolve(window.Plotly);
    document.head.append(script);
  }));
}

// A static site has its figures compressed.
function figureOf(chart) {
  const { type, text } = chart.querySelector("script");
  return type === "application/gzip" ? unpack(new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt())])) : text;
}

async function draw(chart) {
  const [Plotly, figure] = await Promise.all([plotly(), figureOf(chart)]);
  if (!chart.isConnected) return;
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(name).trim();
  const themed = (key, value) => (key === "color" && value.startsWith?.("--") ? colour(value) : value);
  const { x, link, targets, data, layout, fitted = [], views = [] } = JSON.parse(figure, themed);
  const axis = { gridcolor: colour("--line"), zeroline: false, automargin: true, ticklabelstandoff: 5 };
  const most = Math.max(2, Math.floor((chart.clientWidth - LABELS) / (x.at(-1).includes(".dev") ? 110 : 60)));
  const isTouch = matchMedia("(pointer: coarse)").matches;
  const labelalias = Object.fromEntries(x.map((build) => [build, build.replace(/.*\.dev(\d{4})(\d\d)(\d\d)$/, "$1-$2-$3")]));
  const tickvals = ([low, high]) => labelled(targets, low, high, most).map((index) => x[index]);
  layout.xaxis.tickvals = tickvals(layout.xaxis.range);
  const template = {
    layout: {
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { color: colour("--quiet"), family: style.fontFamily, size: 12 },
      hovermode: "closest",
      dragmode: isTouch ? false : "zoom", // A finger must still scroll the page.
      hoverlabel: { bgcolor: colour("--card"), bordercolor: colour("--edge"), font: { color: style.color }, align: "left" },
      xaxis: { ...axis, showgrid: false, tickangle: 0, labelalias },
      yaxis: { ...axis, fixedrange: true, title: { font: { size: 12 }, standoff: 8 } },
    },
  };
  const traces = data.map((trace) => ({ ...trace, x }));
  if (chart.clientWidth / x.length < CROWDED) {
    for (const { marker } of traces) if (marker.size) marker.size = Math.min(marker.size, SMALL_MARK);
  }
  const config = { responsive: true, displayModeBar: false, doubleClick: isTouch ? false : "reset+autosize" };
  const buttons = chart.parentElement.querySelector(".views");
  let view;
  const fit = () => {
    const [first, last] = layout.xaxis.range;
    for (const label of layout.annotations?.filter(({ yref }) => yref === "paper") ?? []) {
      label.xanchor = ["left", "center", "right"][Math.floor((3 * (label.x - first)) / (last - first))];
    }
    for (const name of fitted) {
      const least = name === view?.axis ? view.least_span : 0;
      Object.assign(axisNamed(layout, name), { range: span(traces, name, layout.xaxis.range, least), autorange: false });
    }
  };
  const choose = (name) => {
    view = views.find((each) => each.name === name) ?? views[0];
    for (const trace of traces) if (trace.meta) trace.visible = trace.meta === view.name;
    for (const button of buttons?.children ?? []) button.ariaPressed = button.value === view.name;
    if (view) Object.assign(axisNamed(layout, view.axis), { title: { text: view.title }, tickformat: view.tickformat });
    fit();
  };
  choose(chosenViews.get(buttons?.id));
  layout.template = template;
  await Plotly.newPlot(chart, traces, layout, config);
  const redraw = () => Plotly.react(chart, traces, layout, config);
  chart.on("plotly_relayout", () => {
    layout.xaxis.tickvals = tickvals(layout.xaxis.range);
    fit();
    redraw();
  });
  for (const button of buttons?.children ?? []) {
    button.onclick = () => {
      chosenViews.set(buttons.id, button.value);
      choose(button.value);
      redraw();
    };
  }
  // On a static site, the target of a run that has no page is empty.
  openOnClick(chart, (index) => targets[index] && location.assign(addressOf(link + encodeURIComponent(targets[index]))));
  if (isTouch) await makeRoomForFingers(Plotly, chart, x.length);
}

const axisNamed = (layout, name) => layout[name.replace("y", "yaxis")];

// Finds the range that holds an axis's visible figures, with their spreads, on the builds from `first` to `last`.
function span(traces, axis, [first, last], least) {
  const shown = traces.filter((trace) => trace.yaxis === axis && trace.visible !== false);
  const ends = shown.flatMap(({ y, error_y }) =>
    y.flatMap((value, index) => {
      const spread = error_y?.array[index] ?? 0;
      return value === null ? [] : [value - spread, value + spread].map((end) => ({ end, index }));
    }),
  );
  const inSight = ends.filter(({ index }) => first <= index && index <= last);
  const values = (inSight.length ? inSight : ends).map(({ end }) => end);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const half = 0.6 * Math.max(high - low, LEAST_SPAN * Math.abs(high), least);
  return [(low + high) / 2 - half, (low + high) / 2 + half];
}

// Chooses the builds to name on the axis: from the newest back, those that have a point and leave room for their labels.
function labelled(targets, low, high, most) {
  const chosen = [];
  for (let index = Math.min(Math.floor(high), targets.length - 1); index >= Math.max(low, 0); index--) {
    if (targets[index] !== null && (chosen.at(-1) ?? Infinity) - index >= (high - low) / most) chosen.push(index);
  }
  return chosen.reverse();
}

const plotArea = (chart) => chart.querySelector(".nsewdrag").getBoundingClientRect();

// Plotly reports a tap twice, and for the point that was last hovered. So a tap opens the build under it.
function openOnClick(chart, open) {
  let pressed;
  chart.onpointerdown = (event) => (pressed = event);
  chart.on("plotly_click", ({ points }) => pressed?.pointerType === "mouse" && open(points[0].pointIndex));
  chart.onpointerup = ({ pointerType, clientX, clientY, target }) => {
    if (pointerType === "mouse" || !pressed || !target.matches(".nsewdrag")) return;
    if (Math.hypot(clientX - pressed.clientX, clientY - pressed.clientY) > TAP_SLIP) return;
    const [{ left, width }, [low, high]] = [plotArea(chart), chart.layout.xaxis.range];
    open(Math.round(low + ((clientX - left) / width) * (high - low)));
  };
}

// Where the marks would overlap, show only as many builds as fit, with buttons for the others.
async function makeRoomForFingers(Plotly, chart, builds) {
  if (chart.nextElementSibling?.matches(".pages")) chart.nextElementSibling.remove();
  const fit = Math.floor(plotArea(chart).width / BUILD_WIDTH);
  if (builds <= fit) return;
  const [older, newer] = ["← Older", "Newer →"].map((textContent) => Object.assign(document.createElement("button"), { textContent }));
  const buttons = Object.assign(document.createElement("p"), { className: "pages" });
  const show = (wanted) => {
    const end = Math.min(builds, Math.max(fit, wanted));
    Object.assign(older, { disabled: end === fit, onclick: () => show(end - fit) });
    Object.assign(newer, { disabled: end === builds, onclick: () => show(end + fit) });
    return Plotly.relayout(chart, { "xaxis.range": [end - fit - 0.5, end - 0.5] });
  };
  await show(builds);
  buttons.append(older, newer);
  chart.after(buttons);
}

const drawAll = (root) => root.querySelectorAll(".chart").forEach(draw);

drawAll(document);
addEventListener("refreshed", (event) => drawAll(event.target));
addEventListener("outdated", (event) => event.target.querySelectorAll(".chart").forEach((chart) => window.Plotly?.purge(chart)));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawAll(document));
