// Renders the server's own templates, from the syntax trees that `publishing/browser_templates.py` wrote.
// It knows only the syntax that those templates use, and a test fails when one uses more.

import { Markup, METHODS, contains, escape, field, isEqual, isTrue, items, join, percentFormat } from "./python.js";

const COMPARISONS = {
  eq: isEqual,
  ne: (one, other) => !isEqual(one, other),
  gt: (one, other) => one > other,
  lt: (one, other) => one < other,
  in: (part, whole) => contains(whole, part),
  notin: (part, whole) => !contains(whole, part),
};

// A scope inherits from the one around it. Each has the renderer under this key.
const RENDERER = Symbol();
const inside = (scope, names = {}) => Object.assign(Object.create(scope), names);
const value = (node, scope) => (node ? EXPRESSIONS[node.type](node, scope) : undefined);
const run = (body, scope) => body.map((node) => STATEMENTS[node.type](node, scope) ?? "").join("");
const binary = (operate) => ({ left, right }, scope) => operate(value(left, scope), value(right, scope));
const sequence = (node, scope) => node.items.map((each) => value(each, scope));

// Arguments by name come last, as one object of this class.
class Named {}

function given({ args, kwargs }, scope) {
  const named = Object.fromEntries(kwargs.map((each) => [each.key, value(each.value, scope)]));
  return [...args.map((each) => value(each, scope)), ...(kwargs.length ? [Object.assign(new Named(), named)] : [])];
}

export const EXPRESSIONS = {
  Const: (node) => node.value,
  TemplateData: ({ data }) => new Markup(data),
  Name({ name }, scope) {
    if (!(name in scope)) throw new Error(`a template asks for ${name}, which the view does not have`);
    return scope[name];
  },
  Tuple: sequence,
  List: sequence,
  Dict: (node, scope) => Object.fromEntries(node.items.map((pair) => [value(pair.key, scope), value(pair.value, scope)])),
  Getattr: ({ node, attr }, scope) => field(value(node, scope), attr),
  Getitem({ node, arg }, scope) {
    const whole = value(node, scope);
    return arg.type === "Slice" ? whole.slice(value(arg.start, scope), value(arg.stop, scope)) : field(whole, value(arg, scope));
  },
  Call(call, scope) {
    const { type, node, attr } = call.node;
    if (type !== "Getattr") return value(call.node, scope)(...given(call, scope));
    const owner = value(node, scope);
    return Object.hasOwn(METHODS, attr) ? METHODS[attr](owner, ...given(call, scope)) : field(owner, attr)(...given(call, scope));
  },
  Filter: (call, scope) => scope[RENDERER].filters[call.name](value(call.node, scope), ...given(call, scope)),
  Test: (call, scope) => scope[RENDERER].tests[call.name](value(call.node, scope), ...given(call, scope)),
  CondExpr: ({ test, expr1, expr2 }, scope) => value(isTrue(value(test, scope)) ? expr1 : expr2, scope),
  And({ left, right }, scope) {
    const first = value(left, scope);
    return isTrue(first) ? value(right, scope) : first;
  },
  Or({ left, right }, scope) {
    const first = value(left, scope);
    return isTrue(first) ? first : value(right, scope);
  },
  Not: ({ node }, scope) => !isTrue(value(node, scope)),
  Compare: ({ expr, ops }, scope) => ops.every((each, n) => COMPARISONS[each.op](value(n ? ops[n - 1].expr : expr, scope), value(each.expr, scope))),
  Concat: ({ nodes }, scope) => join(nodes.map((each) => value(each, scope))),
  Add: binary((one, other) => (Array.isArray(one) ? [...one, ...other] : one + other)),
  Sub: binary((one, other) => one - other),
  Mul: binary((one, other) => one * other),
  Mod: binary(percentFormat),
  Neg: ({ node }, scope) => -value(node, scope),
};

function assign(target, found, scope) {
  if (target.type === "Name") scope[target.name] = found;
  else target.items.forEach((each, place) => assign(each, found[place], scope));
  return scope;
}

export const STATEMENTS = {
  Output: ({ nodes }, scope) => nodes.map((each) => escape(value(each, scope))).join(""),
  Assign: ({ target, node }, scope) => void assign(target, value(node, scope), scope),
  If: (node, scope) => run([node, ...node.elif_].find(({ test }) => isTrue(value(test, scope)))?.body ?? node.else_, scope),
  For({ target, iter, test, body, else_ }, scope) {
    const turns = items(value(iter, scope)).map((each) => assign(target, each, inside(scope)));
    const taken = turns.filter((turn) => !test || isTrue(value(test, turn)));
    let last;
    const changed = (...latest) => !isEqual(last, (last = latest));
    const loop = (place) => ({ index: place + 1, first: !place, last: place === taken.length - 1, length: taken.length, changed });
    return taken.length ? taken.map((turn, place) => run(body, inside(turn, { loop: loop(place) }))).join("") : run(else_, inside(scope));
  },
  Macro({ name, args, defaults, body }, scope) {
    scope[name] = (...values) => {
      const own = inside(scope, values.at(-1) instanceof Named ? values.pop() : {});
      args.forEach(({ name }, place) => {
        if (!Object.hasOwn(own, name)) own[name] = place < values.length ? values[place] : value(defaults[place - args.length + defaults.length], own);
      });
      return new Markup(run(body, own));
    };
  },
  Import: ({ template, target }, scope) => void (scope[target] = scope[RENDERER].module(value(template, scope), scope)),
  Include: ({ template }, scope) => scope[RENDERER].render(value(template, scope), scope),
  // The page has the frame already, so only its blocks are wanted.
  Extends() {},
  Block() {},
};

export class Renderer {
  constructor(trees, filters, tests, globals) {
    Object.assign(this, { trees, filters, tests });
    this.globals = inside(null, { ...globals, [RENDERER]: this });
  }

  // Return the macros and variables that a template defines.
  module(name, scope = this.globals) {
    const own = inside(scope);
    run(this.trees[name], own);
    return own;
  }

  render(name, scope) {
    return run(this.trees[name], inside(scope));
  }

  withNames(names) {
    return inside(this.globals, names);
  }

  block(name, block, scope) {
    return run(this.trees[name].find((node) => node.type === "Block" && node.name === block).body, this.module(name, scope));
  }
}
