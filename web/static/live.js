// Keeps the page's `data-live` regions current, replacing only those whose markup has changed.

const BUSY_MS = 2000;
const IDLE_MS = 10000;
const regions = (root) => root.querySelectorAll("[data-live]");
const controls = (root) => [...root.querySelectorAll("a, button, summary")];
const seen = new Map([...regions(document)].map((region) => [region.id, region.outerHTML]));

// The region itself stays, so that a screen reader hears what changes in a status.
function update(region, fresh) {
  const opened = [...region.querySelectorAll("details")].map((details) => details.open);
  const focused = controls(region).find((control) => control === document.activeElement)?.outerHTML;
  fresh.querySelectorAll("details").forEach((details, index) => (details.open = opened[index]));
  region.dispatchEvent(new Event("outdated", { bubbles: true }));
  region.toggleAttribute("data-busy", fresh.hasAttribute("data-busy"));
  region.replaceChildren(...fresh.childNodes);
  region.dispatchEvent(new Event("refreshed", { bubbles: true }));
  controls(region).find((control) => control.outerHTML === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const fresh of regions(page)) {
    if (seen.get(fresh.id) === fresh.outerHTML) continue;
    seen.set(fresh.id, fresh.outerHTML);
    update(document.getElementById(fresh.id), fresh);
  }
}

function schedule() {
  const wait = document.querySelector("[data-busy]") ? BUSY_MS : IDLE_MS;
  // A server that is restarting is simply asked again.
  setTimeout(() => (document.hidden ? Promise.resolve() : refresh()).catch(() => {}).finally(schedule), wait);
}

schedule();
