// Values as Python and Jinja treat them: truth, text, escaping, and the methods that the templates call.

// Text that is HTML already.
export class Markup extends String {}

export const isText = (value) => typeof value === "string" || value instanceof Markup;
const isMapping = (value) => value?.constructor === Object;

// Going through a mapping gives its keys.
export const items = (value) => (isMapping(value) ? Object.keys(value) : [...value]);

export const isTrue = (value) => (typeof value === "object" && value !== null ? items(value).length > 0 : Boolean(value));

export function text(value) {
  if (typeof value === "boolean") return value ? "True" : "False";
  return value === null ? "None" : String(value ?? "");
}

export function isEqual(one, other) {
  if (Array.isArray(one) && Array.isArray(other)) return one.length === other.length && one.every((each, n) => isEqual(each, other[n]));
  return isText(one) && isText(other) ? String(one) === String(other) : one === other;
}

export const contains = (whole, part) => (isText(whole) ? whole.includes(part) : items(whole).some((each) => isEqual(each, part)));

const ENTITIES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&#34;", "'": "&#39;" };

export const escape = (value) => (value instanceof Markup ? value : new Markup(text(value).replace(/[&<>"']/g, (sign) => ENTITIES[sign])));

// If one part is HTML, so is the whole.
export function join(parts, between = "") {
  const isHtml = [between, ...parts].some((part) => part instanceof Markup);
  return isHtml ? new Markup(parts.map(escape).join(escape(between))) : parts.map(text).join(between);
}

export function field(owner, name) {
  if (Array.isArray(owner) || isText(owner)) return owner.at(name);
  if (!Object.hasOwn(owner, name)) throw new Error(`a template asks for ${name}, which the view does not have`);
  return owner[name];
}

// The operator `%` on a text.
export function percentFormat(pattern, values) {
  const rest = [values].flat();
  return pattern.replace(/%[ds]/g, () => text(rest.shift()));
}

export const grouped = (number) => number.toLocaleString("en-US");

export const METHODS = {
  items: (mapping) => Object.entries(mapping),
  values: (mapping) => Object.values(mapping),
  get: (mapping, key, otherwise = null) => (Object.hasOwn(mapping, key) ? mapping[key] : otherwise),
  partition(whole, between) {
    const place = whole.indexOf(between);
    return place < 0 ? [whole, "", ""] : [whole.slice(0, place), between, whole.slice(place + between.length)];
  },
  format: (pattern, ...values) => pattern.replace(/\{(:,)?\}/g, (_, isGrouped) => (isGrouped ? grouped : text)(values.shift())),
  // A moment is its text in JSON.
  isoformat: (moment) => `${new Date(moment).toISOString().slice(0, 19)}+00:00`,
};
