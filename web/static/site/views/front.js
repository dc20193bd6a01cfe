// The front page with a filter: `dashboard/queries/grid.py`, from the answers in the file `grid`.

import { load, loadAll, loadBuild } from "../data.js";
import { Refusal, channelNamed, findBugs, parseIssue, pickVersion, readQuery } from "../typed.js";
import { byText, counted, paged } from "./paging.js";

const AREA = "area: ";
const MOST_AREAS = 20;
const MOST_WORDS = 50;

export async function front(query) {
  const [rules, channels, named, data] = await loadAll("rules", "channels", "bugs", "grid");
  const wanted = readQuery(query, rules.parameters.grid);
  if (wanted.torch) throw new Refusal("this site cannot filter by `torch`. A build's page lists the bugs that fail on it");
  const shown = wanted.channel ? [channelNamed(channels, wanted.channel)] : measuredChannels(channels, wanted.device);
  const windows = shown.map((channel) => windowOf(channel, rules.columns[shown.length], wanted.channel && wanted.until, rules));

  const scope = data.matches[wanted.channel ? `channel ${wanted.channel}` : wanted.device ? `device ${wanted.device}` : ""];
  const sets = Object.fromEntries(Object.entries(scope).map(([name, places]) => [name, new Set(places)]));
  const within = (places, name, value) => (value ? places.filter((place) => sets[`${name} ${value}`].has(place)) : places);
  const order = data.orders[wanted.channel && wanted.sort === "status" ? `status ${wanted.channel}` : wanted.sort];
  const search = (filter) => {
    const matches = matcher(filter, named, rules);
    return within(order.filter((place) => sets.all.has(place) && matches(data.bugs[place])), "layer", wanted.layer);
  };
  const narrowed = (places) => within(within(places, "status", wanted.status), "only", wanted.only).map((place) => data.bugs[place]);
  const matching = search(wanted);
  const counts = (name) => Object.keys(sets).flatMap((key) => (key.startsWith(`${name} `) ? [key.slice(name.length + 1)] : []))
    .map((value) => [value, within(matching, name, value).length]);

  const { pager, items } = paged(rows(narrowed(matching), wanted.group), wanted.page, rules.page_size);
  const results = await Promise.all(windows.map(({ name, builds }) => Promise.all(builds.map((build) => resultsOn(name, build)))));
  const cells = ({ id }) => Object.fromEntries(windows.map(({ name }, place) => [name, results[place].map((each) => each.get(id))]));
  const grid = {
    channels: windows,
    counts: { all: matching.length, ...Object.fromEntries(counts("status")) },
    caveats: Object.fromEntries(counts("only")),
    labels: data.labels,
    areas: areas(narrowed(search({ ...wanted, label: null }))),
    pager,
    items: items.map((row) => ({ ...row, cells: cells(row.bug) })),
  };
  const top = await load(`front/${wanted.channel ?? "_"}`);
  return { template: "front.html", names: { front: { ...top, trend: top.trend && { ...top.trend, figure: top.figure } }, grid, wanted } };
}

function measuredChannels(channels, device) {
  const shown = channels.filter((each) => each.builds.some(({ measured }) => measured) && (device ?? each.device) === each.device);
  return shown.sort((one, other) => one.is_nightly - other.is_nightly || byText(one.device, other.device));
}

// Choose the builds whose marks are shown: the newest up to `until`.
function windowOf({ name, device, builds: all }, width, until, rules) {
  const run = all.filter(({ tally }) => Object.keys(tally).length).map(({ version }) => version);
  let end = run.length;
  if (until) {
    const version = pickVersion(until, all, rules.version_forms);
    if (!version) throw new Refusal(`${name} has no build ${until}`);
    const upTo = all.slice(0, all.findIndex((build) => build.version === version) + 1);
    end = Math.max(upTo.filter((build) => run.includes(build.version)).length, Math.min(width, end));
  }
  return {
    name,
    device,
    builds: run.slice(Math.max(0, end - width), end),
    older: run[end - width - 1] ?? null,
    newer: end < run.length ? run.slice(0, end + width).at(-1) : null,
    newest: all.findLast(({ measured }) => measured)?.version ?? null,
  };
}

const resultsOn = async (channel, version) => new Map((await loadBuild(channel, version)).results.map((each) => [each.bug, each]));

// Make the test of one bug, for the filters that do not ask how it stands in a channel.
function matcher(wanted, named, rules) {
  const words = (wanted.q ?? "").toLowerCase().split(/\s+/).filter(Boolean).slice(0, MOST_WORDS);
  const meant = words.length ? findBugs(wanted.q, named) : [];
  const issue = wanted.upstream && (parseIssue(wanted.upstream) ?? wanted.upstream);
  const operator = wanted.op && ` ${operatorName(wanted.op, rules.operator_aliases)} `;
  const isOfAnySuite = !wanted.suite && (wanted.label || wanted.include_removed);
  return (bug) =>
    ["kind", "signature", "cause", "upstream_state"].every((name) => !wanted[name] || bug[name] === wanted[name]) &&
    (!issue || bug.upstream?.toLowerCase() === issue) &&
    (isOfAnySuite || bug.suite === wanted.suite) &&
    (wanted.include_removed || bug.in_catalog) &&
    (!wanted.label || bug.labels.includes(wanted.label)) &&
    (!operator || bug.operators.includes(operator)) &&
    (!wanted.device || bug.listed_on.includes(wanted.device)) &&
    (!wanted.devices_disagree || bug.devices_disagree) &&
    (words.every((word) => bug.text.includes(word)) || meant.includes(bug.id));
}

// `aten.add_.Tensor` is `add`, and `LayerNorm` is `layer_norm`.
function operatorName(spelt, aliases) {
  const parts = spelt.trim().replace(/^(torch\.)?(ops\.)?(aten|prims)(\.|::)/, "").split(".");
  const own = ["torch", "F", "nn", "Tensor"].includes(parts[0]) ? parts.at(-1) : parts[0];
  const name = own.replace(/(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])/g, "_").toLowerCase().replace(/^_+|_+$/g, "").replace(/^(linalg|special|fft)_(?=.)/, "");
  return Object.hasOwn(aliases, name) ? aliases[name] : name;
}

// With `isGrouped`, bugs with one cause stay together, most first.
function rows(bugs, isGrouped) {
  const sizes = counted(bugs.map(({ cause }) => cause).filter((cause) => cause !== null));
  const found = bugs.map((bug) => ({ bug, alike: sizes.get(bug.cause) ?? 0 }));
  return isGrouped ? found.sort((one, other) => other.alike - one.alike || byText(one.bug.cause, other.bug.cause)) : found;
}

function areas(bugs) {
  const sizes = [...counted(bugs.flatMap(({ labels }) => labels.filter((label) => label.startsWith(AREA))))];
  return Object.fromEntries(sizes.sort((one, other) => other[1] - one[1] || byText(one[0], other[0])).slice(0, MOST_AREAS));
}
