// Loads the files that `publishing/browser_data.py` wrote, each once.

import { unpack } from "../packed.js";

const loaded = new Map();

async function read(name) {
  const address = new URL(`../../data/${name.split("/").map(encodeURIComponent).join("/")}.packed`, import.meta.url);
  // A browser must not mix yesterday's files from its cache with today's.
  address.searchParams.set("made", document.documentElement.dataset.published);
  const answer = await fetch(address);
  if (!answer.ok) throw new Error(`${address.pathname} answered ${answer.status}`);
  return JSON.parse(await unpack(await answer.blob()));
}

export function load(name) {
  if (!loaded.has(name)) loaded.set(name, read(name));
  return loaded.get(name);
}

export const loadAll = (...names) => Promise.all(names.map(load));

export const loadBuild = (channel, version) => load(`builds/${channel}/${version}`);

export const loadTitles = async () => new Map((await load("bugs")).map(({ id, title }) => [id, title]));
