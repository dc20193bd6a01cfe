// What a static site does in place of a server: it renders the view that an address asks for, and tells its age.

import { addressOf } from "../address.js";
import { ageTimes } from "../page.js";
import { load } from "./data.js";

const DAY_MS = 86400_000;
const STALE_DAYS = 2;
const AGE_EVERY_MS = 60_000;
const VIEWS = [
  [/^\/$/, "front", "front"],
  [/^\/changes$/, "changes", "changes"],
  [/^\/compare$/, "compare", "compare"],
  [/^\/triage$/, "lists", "triage"],
  [/^\/builds\/(.+)\/(.+)$/, "lists", "build"],
  [/^\/bugs\/(.+)$/, "lists", "bugTables"],
];

const { published, page } = document.documentElement.dataset;
const main = document.querySelector("main");
const banner = (className) => Object.assign(document.createElement("p"), { className, role: "alert" });
const stale = Object.assign(banner("banner warning sitewide"), { id: "stale" });

function tellAge() {
  const days = (Date.now() - new Date(published)) / DAY_MS;
  const warning = `This site was made ${Math.floor(days)} days ago, and has not been renewed since. A bug may have come or gone meanwhile.`;
  if (days <= STALE_DAYS || stale.textContent === warning) return;
  stale.textContent = warning;
  main.before(stale);
}

async function showView() {
  // The file was rendered for `page`, which is an address of the server's.
  const own = new URL(page, location.href);
  const [path, asked] = [decodeURIComponent(own.pathname), Object.fromEntries(new URLSearchParams(location.search))];
  const [pattern, file, name] = VIEWS.find(([each]) => each.test(path)) ?? [];
  if (!pattern || !location.search) return;
  if (name === "bugTables" && asked.revision) return location.replace(addressOf(own.pathname + location.search + location.hash));
  main.hidden = true; // What it holds is not what was asked for.
  const query = { ...Object.fromEntries(own.searchParams), ...asked };
  const [views, { renderer, show }, { Refusal }] = await Promise.all([import(`./views/${file}.js`), import("./rendering.js"), import("./typed.js")]);
  const refused = (error) => {
    if (!(error instanceof Refusal)) throw error;
    return { template: "problem.html", names: { title: "This view cannot be shown", detail: error.message } };
  };
  const [made, view] = await Promise.all([renderer(path, query), views[name](query, ...pattern.exec(path).slice(1)).catch(refused)]);
  main.hidden = false;
  if (view) show(made, view);
  (main.querySelector("[autofocus]") ?? document.getElementById(location.hash.slice(1)))?.scrollIntoView();
}

function showFailure(error) {
  const textContent = `This view could not be loaded (${error.message}). Reload the page to try again.`;
  main.replaceChildren(Object.assign(banner("banner warning"), { textContent }));
  main.hidden = false;
}

// A browser narrows these lists by itself while someone types.
const SUGGESTIONS = {
  bugs: async () => (await load("bugs")).filter((bug) => bug.is_tracked).map(({ id, title }) => new Option(title, id)),
  async versions() {
    const builds = (await load("channels")).flatMap((each) => each.builds).sort((one, other) => other.rank - one.rank);
    const versions = [...new Set(builds.map(({ version }) => version))];
    return versions.sort((one, other) => one.includes(".dev") - other.includes(".dev")).map((version) => new Option(version));
  },
};

addEventListener("focusin", async ({ target: { list } }) => {
  if (list?.dataset.suggests && !list.options.length) list.replaceChildren(...(await SUGGESTIONS[list.dataset.suggests]().catch(() => [])));
});

ageTimes();
tellAge();
setInterval(tellAge, AGE_EVERY_MS);
showView().catch(showFailure);
