// Keeps the page's `data-live` regions current, replacing only those whose markup has changed.

const BUSY_MS = 2000;
const IDLE_MS = 10000;
const regions = (root) => root.querySelectorAll("[data-live]");
const seen = new Map([...regions(document)].map((region) => [region.id, region.outerHTML]));

async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const fresh of regions(page)) {
    if (seen.get(fresh.id) === fresh.outerHTML) continue;
    seen.set(fresh.id, fresh.outerHTML);
    const stale = document.getElementById(fresh.id);
    const opened = [...stale.querySelectorAll("details")].map((details) => details.open);
    fresh.querySelectorAll("details").forEach((details, index) => (details.open = opened[index]));
    stale.replaceWith(fresh);
    fresh.dispatchEvent(new Event("refreshed", { bubbles: true }));
  }
}

function schedule() {
  const wait = document.querySelector("[data-busy]") ? BUSY_MS : IDLE_MS;
  // A server that is restarting is simply asked again.
  setTimeout(() => (document.hidden ? Promise.resolve() : refresh()).catch(() => {}).finally(schedule), wait);
}

schedule();
