// Two builds side by side: `dashboard/queries/compare.py`.

import { loadAll, loadBuild, loadTitles } from "../data.js";
import { Refusal, channelNamed, nearestMeasured, pickVersion, readQuery, resolveVersion } from "../typed.js";
import { byMovement, workRatio, workSummary } from "./compile_work.js";
import { byText, paged } from "./paging.js";

const ALIKE = ["same", "one_sided"];

export async function compare(query) {
  const [rules, channels] = await loadAll("rules", "channels");
  const typed = readQuery(query, rules.parameters.compare);
  const pair = { ...typed, base: typed.base ?? "", head: typed.head ?? "", ...(typed.base || typed.head ? {} : rules.newest_pair) };
  const names = { pair, channels: channels.map(({ name }) => name), found: null, problem: null };
  try {
    if (pair.base || pair.head) names.found = await comparison(pair, channels, rules);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    names.problem = error.message;
  }
  return { template: "compare.html", names };
}

async function comparison(pair, channels, rules) {
  const [base, head] = ["base", "head"].map((name) => side(channels, pair[name], pair[`${name}_channel`], pair[`${name}_device`] ?? pair.device, rules));
  const [titles, old, fresh] = await Promise.all([loadTitles(), ...[base, head].map(({ channel, version }) => loadBuild(channel, version))]);
  const [before, after] = [old, fresh].map(({ results }) => new Map(results.filter((each) => !each.is_test).map((each) => [each.bug, each])));
  const bugs = [...new Set([...before.keys(), ...after.keys()])].sort(byText).map((bug) => {
    const [base, head] = [before.get(bug) ?? null, after.get(bug) ?? null];
    const [difference, group] = rules.differences[`${base?.mark ?? ""} ${head?.mark ?? ""}`];
    return { bug, title: titles.get(bug), difference, group, base, head, work_ratio: workRatio(base, head) };
  });
  const count = (names, field) => Object.fromEntries(names.map((name) => [name, bugs.filter((each) => each[field] === name).length]));
  return {
    base,
    head,
    counts: count(rules.difference_names, "difference"),
    groups: count(rules.group_names, "group"),
    compile_work: workSummary(bugs, base.version, rules.work),
    environment: unlike(old.surroundings, fresh.surroundings),
    ...paged(listed(bugs, pair.show, rules), pair.page, rules.page_size),
  };
}

function listed(bugs, show, rules) {
  if (show?.startsWith("work")) return byMovement(bugs, show === "work_moved" ? rules.work.moved : 0);
  const wanted = show ? [show] : rules.group_names.filter((name) => !ALIKE.includes(name));
  return wanted.flatMap((name) => bugs.filter(({ difference, group }) => name === difference || name === group));
}

// Find the build that a typed version names: of several channels' builds, the one that ran most bugs.
function side(channels, typed, name, device, { version_forms }) {
  const places = name ? [channelNamed(channels, name)] : channels.filter((each) => each.device === device);
  const builds = places.flatMap((channel) => channel.builds.map((build) => ({ ...build, channel })));
  const version = pickVersion(typed, builds, version_forms);
  if (!version) {
    const nearest = nearestMeasured(resolveVersion(typed, [], version_forms), builds);
    throw new Refusal(`there is no build ${typed} in ${name || `a ${device.toUpperCase()} channel`}${nearest ? `; the nearest that was run is ${nearest}` : ""}`);
  }
  const total = ({ tally }) => Object.values(tally).reduce((sum, each) => sum + each, 0);
  const [{ channel, tally, measured }] = builds.filter((each) => each.version === version).sort((one, other) => total(other) - total(one));
  return { channel: channel.name, device: channel.device, version, tally, measured, nearest: measured ? null : nearestMeasured(version, channel.builds) };
}

function unlike(base, head) {
  const names = base && head ? Object.keys({ ...base, ...head }).sort(byText) : [];
  return names.map((name) => ({ name, before: base[name] ?? null, after: head[name] ?? null })).filter(({ before, after }) => before !== after);
}
