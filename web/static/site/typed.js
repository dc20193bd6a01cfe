// Reads what people type: the parameters in an address, versions, and names of bugs.
// The rules are those of `versions.py` and `references.py`, and a test holds the two to the same answers.

// Something that the visitor asked for and can mend. Its message is shown.
export class Refusal extends Error {}

const TRUTHS = { 1: true, true: true, on: true, yes: true, 0: false, false: false, off: false, no: false };

// Read a query by the JSON schema of the server's parameters.
export function readQuery(query, properties) {
  const read = ([name, property]) => {
    const shapes = property.anyOf ?? [property];
    const [{ type }, choices, typed] = [shapes[0], shapes.flatMap((each) => each.enum ?? []), query[name]];
    if (!typed) return property.default ?? null;
    if (type === "boolean" && Object.hasOwn(TRUTHS, typed.toLowerCase())) return TRUTHS[typed.toLowerCase()];
    if (type === "integer" && /^0*[1-9]\d*$/.test(typed)) return Number(typed);
    if (type === "string" && (!choices.length || choices.includes(typed))) return typed;
    throw new Refusal(`\`${name}\` must be ${{ boolean: "true or false", integer: "a number from 1 up" }[type] ?? `one of ${choices.join(", ")}`}`);
  };
  return Object.fromEntries(Object.entries(properties).map((entry) => [entry[0], read(entry)]));
}

const VERSION = /^v?(\d+(?:\.\d+)*)(?:[-_.]?(a|b|rc)[-_.]?(\d*))?(?:[-_.]?post(\d*))?(?:[-_.]?dev[-_.]?(\d*))?(?:\+[a-z\d]+(?:[-_.][a-z\d]+)*)?$/;

function parse(version) {
  const [found, numbers, stage, count, post, dev] = VERSION.exec(version) ?? [];
  if (!found) return null;
  const release = numbers.split(".").map(Number);
  const suffix = (stage ? stage + Number(count) : "") + (post === undefined ? "" : `.post${Number(post)}`) + (dev === undefined ? "" : `.dev${Number(dev)}`);
  return { release, suffix, dev: dev === undefined ? null : Number(dev), isRelease: !stage && dev === undefined, text: release.join(".") + suffix };
}

const padded = ({ release }) => [...release, 0, 0].slice(0, Math.max(3, release.length));

// Return what a typed version stands for: a test of builds, and either its number or why no build has it.
function readVersion(typed, forms) {
  const words = typed.toLowerCase().trim().split(/\s+/).join(" ").replace(/^['"`]+|['"`]+$/g, "");
  const bare = words.replace(/^(?:py)?torch(?: version)?\s*(?:={1,3}|[-:@])?\s*/, "");
  if (["nightly", "latest nightly"].includes(bare)) return { fits: ({ dev }) => dev !== null, missing: "no nightly is known here" };
  if (["latest", "latest release", "stable"].includes(bare)) return { fits: ({ isRelease }) => isRelease, missing: "no release is known here" };
  const date = /^(?:nightly[ -]?|\.?dev)?(20\d\d)[-/]?(\d\d)[-/]?(\d\d)$/.exec(bare)?.slice(1);
  const wanted = date ? null : parse(bare.replace(/\.\*$/, "").replaceAll(" ", "+").trim());
  if (date && new Date(date.join("-")).toJSON()?.startsWith(date.join("-"))) {
    return { fits: ({ dev }) => dev === Number(date.join("")), missing: `no nightly of ${date.join("-")} is known` };
  }
  if (!wanted) throw new Refusal(`'${typed.slice(0, 100)}' is not a version; try ${forms}`);
  const isMinor = wanted.release.length === 2 && wanted.isRelease;
  const isSame = (build) => String(padded(build)) === String(padded(wanted)) && build.suffix === wanted.suffix;
  return { fits: (build) => isSame(build) || (isMinor && build.isRelease && String(build.release.slice(0, 2)) === String(wanted.release)), number: wanted.text };
}

// Find the build that a typed version names, if any does. A bare minor means its newest patch.
export function pickVersion(typed, builds, forms) {
  const { fits } = readVersion(typed, forms);
  return builds.filter(({ version }) => fits(parse(version))).sort((one, other) => other.rank - one.rank)[0]?.version;
}

// Return the build that a typed version names, or else its number.
export function resolveVersion(typed, builds, forms) {
  const { number, missing } = readVersion(typed, forms);
  const found = pickVersion(typed, builds, forms) ?? number;
  if (!found) throw new Refusal(missing);
  return found;
}

// Find the measured build closest to a version: of its own sort, release or nightly, if there is one.
export function nearestMeasured(version, builds) {
  const parts = (each) => [Number(each.dev !== null), ...padded(each).slice(0, 3), each.dev ?? 0];
  const distance = (build) => parts(parse(build.version)).map((part, place) => Math.abs(part - parts(parse(version))[place]));
  const near = builds.filter(({ measured }) => measured).map((build) => [distance(build), build.version]);
  return near.sort(([one], [other]) => one.map((part, place) => part - other[place]).find(Boolean) ?? 0)[0]?.[1] ?? null;
}

export function channelNamed(channels, name) {
  const found = channels.find((each) => each.name === name);
  if (!found) throw new Refusal(`there is no channel ${name}`);
  return found;
}

const trimmed = (typed) => typed.trim().split(/\s+/).join(" ").replace(/^[<>()[\]'"`.,; ]+|[<>()[\]'"`.,; ]+$/g, "");
const bareNumber = (typed) => /^(?:(?:pytorch|github|gh|issues?|bug)[ :/-]*)*#? ?(\d{1,10})$/i.exec(trimmed(typed))?.[1];

// Read an issue as `owner/repo#123`, in lower case. A number without a repository is PyTorch's.
export function parseIssue(typed) {
  if (bareNumber(typed)) return `pytorch/pytorch#${Number(bareNumber(typed))}`;
  const found = /^(\w[\w.-]*\/[\w.-]+)#(\d+)$|^(?:https?:\/\/)?(?:www\.)?github\.com\/(\w[\w.-]*\/[\w.-]+)\/(?:issues|pull)\/(\d+)(?:[/?#].*)?$/.exec(trimmed(typed).toLowerCase());
  return found && `${found[1] ?? found[3]}#${Number(found[2] ?? found[4])}`;
}

// List the ids of the bugs that a text names: by an id, a page's address, or an issue.
export function findBugs(typed, bugs) {
  const name = /^\S*\/bugs\/([^/?#\s]+)\S*$/.exec(trimmed(typed))?.[1] ?? trimmed(typed).replace(/\.py$/, "");
  const issue = parseIssue(typed);
  const tests = [
    ({ id }) => id === typed,
    ({ id }) => id === name,
    ({ id }) => id.toLowerCase() === name.toLowerCase(),
    (bug) => issue && bug.issue?.toLowerCase() === issue,
    (bug) => bareNumber(typed) && bug.issue?.endsWith(`#${Number(bareNumber(typed))}`),
  ];
  return tests.map((test) => bugs.filter(test).map(({ id }) => id)).find((found) => found.length) ?? [];
}
