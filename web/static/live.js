// Keeps the page's `data-live` regions current, replacing only those whose markup has changed.

const BUSY_MS = 2000;
const IDLE_MS = 10000;
const PATIENCE_MS = 30000;
const MISSING = "What this page shows is no longer on the server.";
const regions = (root) => root.querySelectorAll("[data-live]");
const controls = (root) => [...root.querySelectorAll("a, button, summary")];
const seen = new Map([...regions(document)].map((region) => [region.id, region.outerHTML]));
const notice = Object.assign(document.createElement("p"), { className: "banner warning outdated", role: "alert" });
let answeredAt = new Date();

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
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 404) return markOutdated(document.querySelector("[data-missing]")?.dataset.missing ?? MISSING);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  answeredAt = new Date();
  notice.remove();
  for (const fresh of regions(page)) {
    if (seen.get(fresh.id) === fresh.outerHTML) continue;
    seen.set(fresh.id, fresh.outerHTML);
    update(document.getElementById(fresh.id), fresh);
  }
}

// What was "just now" no longer is, so each time is given in full until the server answers again.
function markOutdated(why) {
  if (notice.textContent !== why) notice.textContent = why;
  if (notice.isConnected) return;
  document.querySelector("main").prepend(notice);
  for (const time of document.querySelectorAll("[data-live] time[title]")) {
    time.textContent = time.title;
    time.removeAttribute("title");
    seen.delete(time.closest("[data-live]").id);
  }
}

const markUnanswered = () => markOutdated(`The server has not answered since ${answeredAt.toLocaleTimeString()}, so this page is out of date.`);

function schedule() {
  const wait = document.querySelector("[data-busy]") ? BUSY_MS : IDLE_MS;
  // A server that is restarting is simply asked again.
  setTimeout(() => (document.hidden ? Promise.resolve() : refresh()).catch(markUnanswered).finally(schedule), wait);
}

// A tab that was hidden has asked nothing meanwhile.
addEventListener("visibilitychange", () => document.hidden || refresh().catch(markUnanswered));
schedule();
