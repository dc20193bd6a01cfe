"""The expressions of GitHub's workflows, as far as ours use them. Anything else raises."""

import math
import re

_TOKEN = re.compile(r"'(?:[^']|'')*'|[\w.-]+(?:\(\))?|[=!]=|&&|\|\||\S")
_TEMPLATE = re.compile(r"\$\{\{(.*?)\}\}")


def fill(template, context):
    """Replace each `${{ }}` with its value, as text."""
    return _TEMPLATE.sub(lambda found: _text(evaluate(found[1], context)), _text(template))


def holds(condition, context):
    """Say whether an `if` lets its job or step run. One that calls no status function implies `success()`."""
    expression = _TEMPLATE.sub(r"\1", condition or "success()")
    return bool(evaluate(expression if "()" in expression else f"success() && ({expression})", context))


def evaluate(expression, context):
    """Return the value. `context` holds the contexts by name, and the status functions as `"always()"`."""
    tokens = _TOKEN.findall(expression)

    def take(*wanted):
        return tokens and tokens[0] in wanted and tokens.pop(0)

    def either():
        value = both()
        while take("||"):
            other = both()
            value = value or other
        return value

    def both():
        value = comparison()
        while take("&&"):
            other = comparison()
            value = value and other
        return value

    def comparison():
        value = operand()
        if operator := take("==", "!="):
            return _equal(value, operand()) == (operator == "==")
        return value

    def operand():
        if take("!"):
            return not operand()
        if take("("):
            value = either()
            assert take(")"), expression
            return value
        token = tokens.pop(0)
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if token.isdigit():
            return int(token)
        first, *path = token.split(".")
        value = context[first]
        for name in path:
            value = (value or {}).get(name)
        return value

    result = either()
    assert not tokens, expression
    return result


def _equal(left, right):
    """Compare loosely: text without its case, and values of different types as numbers."""
    if isinstance(left, str) and isinstance(right, str):
        return left.lower() == right.lower()
    return _number(left) == _number(right)


def _number(value):
    try:
        return float(value or 0)
    except ValueError:
        return math.nan


def _text(value):
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)
