// The list of changes with a filter: `numbered_changes` in `dashboard/queries/news.py`.

import { loadAll } from "../data.js";
import { Refusal, channelNamed, findBugs, nearestMeasured, parseIssue, pickVersion, readQuery, resolveVersion } from "../typed.js";
import { meanRatio } from "./compile_work.js";
import { byText, counted, paged } from "./paging.js";

const BUGS_NAMED = 100;

const heading = (change) => (change.fallback && change.type === "fixed" ? "fallback" : change.type);

export async function changes(query) {
  const [rules, channels, bugs, all] = await loadAll("rules", "channels", "bugs", "changes");
  const wanted = readQuery(query, rules.parameters.changes);
  const names = { wanted, channels: channels.map(({ name }) => name), found: null, problem: null };
  try {
    names.found = listed(matching(all, wanted, channels, bugs, rules), wanted, rules);
    if (!names.found.items.length) refuseUnknown(wanted, channels, bugs, rules);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    names.problem = error.message;
  }
  return { template: "changes.html", names };
}

function matching(all, wanted, channels, bugs, rules) {
  const builds = channels.filter(({ name }) => (wanted.channel ?? name) === name).flatMap((each) => each.builds);
  const after = wanted.build && (pickVersion(wanted.build, builds, rules.version_forms) ?? wanted.build);
  const meant = new Set(wanted.bug ? findBugs(wanted.bug, bugs) : bugs.filter((bug) => bug.is_tracked).map(({ id }) => id));
  const found = all.filter(
    (change) =>
      meant.has(change.bug) &&
      ["cause", "type", "channel", "state"].every((name) => !wanted[name] || change[name] === wanted[name]) &&
      (!after || change.after === after) &&
      (wanted.fallback === null || wanted.fallback === (heading(change) === "fallback")) &&
      (wanted.state || wanted.include_withdrawn || change.state !== "withdrawn"),
  );
  if (wanted.sort === "found") found.sort((one, other) => one.id - other.id);
  return wanted.order === "newest" ? found.reverse() : found;
}

// Changes with one cause are one item, unless that cause or a bug is asked for.
function listed(found, wanted, rules) {
  const groups = new Map();
  for (const change of wanted.cause || wanted.bug ? [] : found.filter(({ cause }) => cause)) {
    groups.set(change.cause, groups.get(change.cause) ?? []).get(change.cause).push(change);
  }
  const firsts = new Map([...groups].map(([cause, members]) => [cause, Math.min(...members.map(({ id }) => id))]));
  const page = paged(found.filter(({ id, cause }) => (firsts.get(cause) ?? id) === id), wanted.page, rules.page_size);
  const shared = page.items.filter(({ cause }) => groups.get(cause)?.length > 1);
  return { ...page, causes: Object.fromEntries(shared.map((change) => [change.id, sharedCause(change, groups.get(change.cause))])) };
}

function sharedCause(change, members) {
  members.sort((one, other) => byText(one.bug, other.bug));
  return {
    change,
    total: members.length,
    headings: Object.fromEntries(counted(members.map(heading))),
    ratio: meanRatio(members.map(({ ratio }) => ratio).filter(Boolean)),
    layer: [...counted(members.map(({ layer }) => layer))].sort((one, other) => other[1] - one[1])[0][0],
    bugs: members.slice(0, BUGS_NAMED),
  };
}

// An empty list must not pass for "nothing changed" if its bug, channel or build is unknown.
function refuseUnknown(wanted, channels, bugs, rules) {
  if (wanted.bug && !findBugs(wanted.bug, bugs).length) {
    throw new Refusal(parseIssue(wanted.bug) ? `no bug here tracks ${parseIssue(wanted.bug)}` : `there is no bug ${wanted.bug}`);
  }
  const builds = (wanted.channel ? [channelNamed(channels, wanted.channel)] : channels).flatMap((each) => each.builds);
  if (!wanted.build) return;
  const version = resolveVersion(wanted.build, builds, rules.version_forms);
  const nearest = nearestMeasured(version, builds);
  if (nearest !== version) throw new Refusal(`${version} has not been run, so it shows no change${nearest ? `; the nearest that was run is ${nearest}` : ""}`);
}
