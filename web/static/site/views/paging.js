export const PAGE = { page: { type: "integer", default: 1 } };

// Cut one page out of a list. A page past the end is the last one.
export function paged(list, asked, size) {
  const last = Math.max(1, Math.ceil(list.length / size));
  const page = Math.min(asked, last);
  const offset = (page - 1) * size;
  return { pager: { page, size, total: list.length, offset, last }, items: list.slice(offset, offset + size) };
}

// Count how often each value occurs, in the order in which they first do.
export function counted(values) {
  const counts = new Map();
  for (const each of values) counts.set(each, (counts.get(each) ?? 0) + 1);
  return counts;
}

// Order texts as the database does.
export const byText = (one, other) => (one < other ? -1 : Number(one > other));
