// Forms: suggestions while typing, and pages that answer a post.

// A page that answers a post takes the place of its form's address, so that a reload or Back posts nothing
// again. Its `data-keep` regions are kept in the history entry, and put back when the entry is shown again.
function withoutPasswords(region) {
  const copy = region.cloneNode(true);
  copy.querySelectorAll("[type=password]").forEach((input) => input.removeAttribute("value"));
  return copy.innerHTML;
}

const regions = [...document.querySelectorAll("[data-keep]")];
if (document.body.dataset.address) {
  const kept = Object.fromEntries(regions.map((region) => [region.id, withoutPasswords(region)]));
  history.replaceState({ kept }, "", document.body.dataset.address);
} else if (performance.getEntriesByType("navigation")[0]?.type === "navigate") {
  history.replaceState(null, ""); // A link to the address that is open keeps its entry, but asks for an empty form.
} else {
  for (const region of regions) if (history.state?.kept?.[region.id]) region.innerHTML = history.state.kept[region.id];
}
document.querySelector(".banner[autofocus]")?.scrollIntoView({ block: "center" });

let latest;

async function suggest(input, typed) {
  const list = input.list;
  if (!list?.dataset.suggests) return;
  const address = `/api/v1/suggestions/${list.dataset.suggests}?${new URLSearchParams({ q: typed.slice(0, 200) })}`;
  latest = typed;
  const found = await fetch(address).then((answer) => (answer.ok ? answer.json() : null), () => null);
  if (found && latest === typed) list.replaceChildren(...found.map(([value, label]) => new Option(label, value)));
}

document.querySelectorAll("input[list]:not(details input)").forEach((input) => suggest(input, ""));
addEventListener("focusin", ({ target }) => suggest(target, target.value ?? ""));
addEventListener("input", ({ target }) => suggest(target, target.value));
