// The whole catalog's compile work on one build against another: `dashboard/queries/compile_work.py`.

import { byText } from "./paging.js";

// The geometric mean, so that large and small scripts weigh alike.
export const meanRatio = (ratios) => (ratios.length ? Math.exp(ratios.reduce((sum, each) => sum + Math.log(each), 0) / ratios.length) : null);

export const workRatio = (base, head) => (base && head && base.basis !== null && base.basis === head.basis ? head.compile_work / base.compile_work : null);

const movement = ({ base, head }) => Math.abs(head.compile_work - base.compile_work) / base.compile_work;

// List the bugs that can be compared, with the one that moved furthest either way first.
export function byMovement(bugs, least = 0) {
  const found = bugs.filter((each) => each.work_ratio !== null && movement(each) >= least);
  return found.sort((one, other) => movement(other) - movement(one) || byText(one.bug, other.bug));
}

export function workSummary(bugs, base, rules) {
  const [all, moved] = [byMovement(bugs), byMovement(bugs, rules.moved)];
  const named = moved.slice(0, rules.named).map(({ bug, title, base, head, work_ratio }) => {
    return { bug, title, before: base.compile_work, after: head.compile_work, ratio: work_ratio, layer: movedLayer(base, head, rules) };
  });
  return all.length ? { base, bugs: all.length, ratio: meanRatio(all.map((each) => each.work_ratio)), moved: moved.length, most_moved: named } : null;
}

// Name the layer that moved furthest, if the move is a change's size.
function movedLayer(base, head, { layers, least_change }) {
  const whole = [base.compile_work, head.compile_work];
  const parts = layers.map((layer, place) => ({ layer, pair: [base.layers[place] ?? 0, head.layers[place] ?? 0] }));
  const along = ({ pair }) => (pair[1] - pair[0]) * Math.sign(whole[1] - whole[0]);
  const [{ layer, pair }] = parts.sort((one, other) => along(other) - along(one));
  return [whole, pair].some((each) => Math.min(...each) > 0 && Math.max(...each) >= (1 + least_change) * Math.min(...each)) ? layer : null;
}
