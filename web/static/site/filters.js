// The filters and tests that the templates of the views use: Jinja's own, and then those of `rendering.py`.

import { ago } from "../page.js";
import { Markup, escape, field, grouped, isEqual, isText, isTrue, items, join, text } from "./python.js";

const LEEWAY = 5; // Jinja cuts no text that is only so much too long.

const lookUp = (item, path) => path.split(".").reduce((owner, name) => owner && field(owner, name), item);
const capital = (word) => word.charAt(0).toUpperCase() + word.slice(1).toLowerCase();
const prose = (message) => new Markup(escape(text(message)).replace(/`([^`\n]+)`/g, "<code>$1</code>"));

export const TESTS = { string: isText };

export const FILTERS = {
  capitalize: (value) => capital(text(value)),
  default: (value, otherwise) => (value === undefined ? otherwise : value),
  first: (values) => items(values)[0],
  join: (values, between) => join(items(values), between),
  length: (values) => items(values).length,
  list: items,
  lower: (value) => text(value).toLowerCase(),
  map: (values, { attribute }) => items(values).map((each) => lookUp(each, attribute)),
  min: (values) => Math.min(...values),
  rejectattr: (values, path) => values.filter((each) => !isTrue(lookUp(each, path))),
  replace: (value, old, fresh) => text(value).split(old).join(fresh),
  select: (values) => values.filter(isTrue),
  selectattr: (values, path) => values.filter((each) => isTrue(lookUp(each, path))),
  sort: (values) => [...values].sort((one, other) => (one.toLowerCase() < other.toLowerCase() ? -1 : 1)),
  sum: (values) => values.reduce((total, each) => total + each, 0),
  tojson: (value) => new Markup(JSON.stringify(value).replace(/[<>&']/g, (sign) => `\\u00${sign.charCodeAt().toString(16)}`)),
  truncate(value, most) {
    const letters = [...value];
    return letters.length <= most + LEEWAY ? value : `${letters.slice(0, most - 3).join("").replace(/ [^ ]*$/, "")}...`;
  },
  unique: (values) => values.filter((each, place) => values.findIndex((other) => isEqual(each, other)) === place),
  upper: (value) => text(value).toUpperCase(),
  urlencode: (value) => (isText(value) ? encodeURIComponent(value).replaceAll("%2F", "/") : String(new URLSearchParams(value))),
  int: Math.trunc,
  round: (number) => (Math.abs(number % 1) === 0.5 ? 2 * Math.round(number / 2) : Math.round(number)),

  ago: (moment) => ago(new Date(moment)),
  calls: (count) => `${(count / 1e6).toFixed(3)} M`,
  day_of: (moment) => new Date(moment).toISOString().slice(0, 10),
  in_full: (moment) => `${new Date(moment).toISOString().slice(0, 16).replace("T", " ")} UTC`,
  percent(ratio) {
    const size = (100 * Math.abs(ratio - 1)).toFixed(1);
    return `${size === "0.0" ? "" : ratio > 1 ? "+" : "−"}${size}%`;
  },
  plural: (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`,
  prose,
  sentence(problem, lead = "") {
    const message = (lead ? `${lead}: ${problem}` : text(problem)).trim();
    const begun = message.replace(/^(?!(compilewatch|torch)( |$))\p{Ll}+(?= |$)/u, capital);
    return prose(/[.?!]$/.test(begun) ? begun : `${begun}.`);
  },
  short: (version) => version.replace(/.*\.dev(\d{4})(\d\d)(\d\d)$/, "$1-$2-$3"),
};
