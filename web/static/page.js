// Conveniences on every page: copy buttons, times that age, `/` for search, and the arrow keys in the grid.

addEventListener("click", async ({ target }) => {
  if (!target.matches?.("[data-copy]")) return;
  const text = target.previousElementSibling;
  getSelection().selectAllChildren(text);
  // A site on plain HTTP has no clipboard to write to, but the selection can still be copied by hand.
  const copied = await navigator.clipboard?.writeText(text.textContent).then(() => true, () => false);
  target.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (target.textContent = "Copy"), 2000);
});

// A page may stay open for days. The wording is that of the server's `ago` filter.
const AGE_EVERY_MS = 20000;
const UNITS = [["minute", 60, 60], ["hour", 3600, 48], ["day", 86400, 60]];

export function ago(moment) {
  const seconds = (Date.now() - moment) / 1000;
  for (const [unit, size, most] of UNITS) {
    const number = Math.floor(Math.abs(seconds) / size);
    const text = `${number} ${unit}${number === 1 ? "" : "s"}`;
    if (number < most) return !number ? "just now" : seconds > 0 ? `${text} ago` : `in ${text}`;
  }
  return moment.toISOString().slice(0, 10);
}

export const ageTimes = () => document.querySelectorAll("time[title]").forEach((time) => (time.textContent = ago(new Date(time.dateTime))));

setInterval(ageTimes, AGE_EVERY_MS);

// A strip of marks that lacks the room cuts off its oldest.
function isShown(link) {
  const [own, room] = [link, link.closest(".strip") ?? link].map((each) => each.getBoundingClientRect());
  return own.width > 0 && own.left >= room.left && own.right <= room.right;
}

// Tab goes from title to title. From a title, the arrow keys reach its marks.
function neighbour(link, key) {
  const row = link.closest("tr");
  const links = (each) => [...each.querySelectorAll("a")].filter(isShown);
  if (key === "ArrowLeft" || key === "ArrowRight") {
    return links(row)[links(row).indexOf(link) + (key === "ArrowLeft" ? -1 : 1)];
  }
  const rows = [...row.closest("table").querySelectorAll("tr:has(a)")];
  const next = rows[rows.indexOf(row) + (key === "ArrowUp" ? -1 : 1)];
  const distance = (other) => Math.abs(other.getBoundingClientRect().x - link.getBoundingClientRect().x);
  return next && links(next).sort((one, other) => distance(one) - distance(other))[0];
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey || target.matches("input, textarea, select")) return;
  let wanted;
  if (key === "/") wanted = document.querySelector("input[type=search]");
  else if (key.startsWith("Arrow") && target.matches(".grid a")) wanted = neighbour(target, key);
  if (wanted) {
    event.preventDefault();
    wanted.focus();
  }
});
