// The views that only pick a part of a list: a build's results, a triage list, and a bug's builds.

import { load, loadAll, loadBuild, loadTitles } from "../data.js";
import { readQuery } from "../typed.js";
import { PAGE, paged } from "./paging.js";

export async function build(query, channel, version) {
  const [rules, titles, { view, results }] = await Promise.all([load("rules"), loadTitles(), loadBuild(channel, version)]);
  const { mark, page } = readQuery(query, { mark: { type: "string", enum: rules.marks }, ...PAGE });
  const worstFirst = (mark ? [mark] : rules.marks).flatMap((wanted) => results.filter((each) => each.mark === wanted && !each.is_test));
  const rows = worstFirst.map((result) => ({ bug: result.bug, title: titles.get(result.bug), result }));
  return { template: "build.html", names: { mark, build: { ...view, ...paged(rows, page, rules.page_size) } } };
}

export async function triage(query) {
  const [rules, { lists, items }] = await loadAll("rules", "triage");
  const { list: only, page } = readQuery(query, { list: { type: "string", enum: lists.map(({ name }) => name) }, ...PAGE });
  if (!only) return null;
  const shown = lists.map((each) => ({ ...each, ...paged(items[each.name] ?? [], page, rules.page_size) }));
  return { template: "triage.html", names: { only, triage: { lists: shown } } };
}

// The rest of a bug's page stays as it is, so this gives only the tables to replace, by their ids.
export async function bugTables(query, bug) {
  const { page } = readQuery(query, PAGE);
  if (!query.page || !document.querySelector("#history nav.pages")) return null;
  const [rules, channels] = await loadAll("rules", ["tables", bug, query.revision].filter(Boolean).join("/"));
  const tables = Object.entries(channels).map(([channel, rows]) => {
    const timeline = { work_on: (build) => rows.find((row) => row.build === build).work };
    const has_work = Boolean(document.getElementById(`builds-${channel}`).querySelector("th.number"));
    return [`builds-${channel}`, { has_work, history: { channel, timeline, ...paged(rows, page, rules.table_rows) } }];
  });
  return { template: "history_table.html", regions: Object.fromEntries(tables) };
}
