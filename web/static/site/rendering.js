// Renders a view with the server's templates, and puts it in place of what the file had.

import { addressOf } from "../address.js";
import { load } from "./data.js";
import { FILTERS, TESTS } from "./filters.js";
import { Renderer } from "./jinja.js";
import { Markup, escape, isTrue, text } from "./python.js";

export async function renderer(path, query) {
  const { trees, constants } = await load("templates");
  // The page's address with some parameters changed, starting again at the first page.
  const here = (changes = {}) => {
    const given = Object.entries({ ...query, page: null, ...changes }).filter(([, value]) => isTrue(value));
    return `${encodeURI(path)}?${new URLSearchParams(given.map(([name, value]) => [name, text(value)]))}`.replace(/\?$/, "");
  };
  const request = { method: "GET", query_params: query };
  // These three stand for the filters of `dashboard/filters.py`.
  const drawing = {
    strip: (cells, builds) => new Markup(cells.map((cell, place) => (cell ? mark(cell, builds[place], constants.MARKS) : "<i></i>")).join("")),
    status_cell: (status, since, fallback) => parts.standing({ status, since, fallback }),
    trend_figure: (trend) => trend.figure,
  };
  const made = new Renderer(trees, { ...FILTERS, ...drawing }, TESTS, { ...constants, here, request, published: true });
  const parts = made.module("parts.html");
  return made;
}

function mark({ mark, confirmed, run }, version, names) {
  const title = escape(`${version}: ${names[mark]}${confirmed ? "" : ", not yet confirmed"}`);
  return `<a class="m ${mark}${confirmed ? "" : " unconfirmed"}" title="${title}" tabindex="-1" href="/runs/${run}"></a>`;
}

// Parse HTML that has the server's addresses, and give it this site's.
function linked(html) {
  const { content } = Object.assign(document.createElement("template"), { innerHTML: html });
  for (const name of ["href", "action"]) {
    for (const element of content.querySelectorAll(`[${name}^="/"]`)) {
      const address = element.getAttribute(name);
      if (address === "/runs/") element.removeAttribute(name); // The run has no page here.
      else element.setAttribute(name, addressOf(address));
    }
  }
  return content;
}

export function show(made, { template, names, regions }) {
  for (const [id, own] of Object.entries(regions ?? {})) {
    document.getElementById(id).replaceWith(linked(made.render(template, made.withNames(own))));
  }
  if (regions) return;
  const [main, scope] = [document.querySelector("main"), made.withNames(names)];
  document.title = `${linked(made.block(template, "title", scope)).textContent.trim()} · compilewatch`;
  main.replaceChildren(linked(made.block(template, "main", scope)));
  document.querySelectorAll("footer a[href$='.json']").forEach((link) => link.remove()); // It is of the unfiltered view.
  main.dispatchEvent(new Event("refreshed", { bubbles: true }));
}
