"""Finds the changes to a JSON Schema or an OpenAPI document that would break a client of the older one."""


class Comparison:
    """Compares parts of two documents. `sent` is true for what a client sends, false for what it reads."""

    def __init__(self, released, today):
        self.released, self.today = released, today

    def api_breaks(self):
        found = []
        for path, methods in self.released["paths"].items():
            for method, old in methods.items():
                new = self.today["paths"].get(path, {}).get(method)
                problems = self._operation(old, new) if new else ["is gone"]
                found += [f"{method.upper()} {path} {problem}" for problem in problems]
        return found

    def schema_breaks(self, old, new, place, sent):
        """Check that all that was sent is still taken, or that all that is answered was foreseen."""
        olds, news = _alternatives(old, self.released), _alternatives(new, self.today)
        if sent:
            tries = [[self._alternative(one, other, place, sent) for other in news] for one in olds]
        else:
            tries = [[self._alternative(other, one, place, sent) for other in olds] for one in news]
        return [problem for each in tries if all(each) for problem in each[0]]

    def _operation(self, old, new):
        if _is_open(old) and not _is_open(new):
            yield "now needs a token"
        yield from self._properties(_inputs(old), _inputs(new), "input", sent=True)
        yield from self._content(old.get("requestBody", {}), new.get("requestBody", {}), "body", sent=True)
        for status, response in old["responses"].items():
            if status not in new["responses"]:
                yield f"{status} is gone"
            else:
                yield from self._content(response, new["responses"][status], status, sent=False)

    def _content(self, old, new, place, sent):
        if new.get("required") and not old.get("required"):
            yield f"{place} is now required"
        for part in ("content", "headers"):
            for name, each in old.get(part, {}).items():
                if name not in new.get(part, {}):
                    yield f"{place} {name} is gone"
                else:
                    schemas = each.get("schema", {}), new[part][name].get("schema", {})
                    yield from self.schema_breaks(*schemas, place, sent)

    def _alternative(self, old, new, place, sent):
        if old.get("type") != new.get("type"):
            return [f"{place} was {old.get('type')} and is {new.get('type')}"]
        was, now = _values(old), _values(new)
        is_kept = now is None or (was is not None and was <= now)
        found = [] if is_kept else [f"{place} has lost values"]
        found += self._properties(old, new, place, sent)
        for key in ("items", "additionalProperties", "propertyNames"):
            if isinstance(old.get(key), dict):
                found += self.schema_breaks(old[key], new.get(key) or {}, f"{place}[]", sent)
        return found

    def _properties(self, old, new, place, sent):
        was, now = set(old.get("required", [])), set(new.get("required", []))
        for name in sorted(now - was if sent else was - now):
            yield f"{place}.{name} is {'now' if sent else 'no longer'} required"
        for name, schema in old.get("properties", {}).items():
            if name not in new.get("properties", {}):
                yield f"{place}.{name} is gone"
            else:
                yield from self.schema_breaks(schema, new["properties"][name], f"{place}.{name}", sent)


def _alternatives(schema, document):
    if "$ref" in schema:
        target = document
        for key in schema["$ref"].split("/")[1:]:
            target = target[key]
        return _alternatives(target, document)
    if "anyOf" in schema:
        return [one for each in schema["anyOf"] for one in _alternatives(each, document)]
    return [schema]


def _values(schema):
    return {schema["const"]} if "const" in schema else set(schema["enum"]) if "enum" in schema else None


def _inputs(operation):
    """Return an operation's parameters as the schema of one object."""
    parameters = {f"{each['in']}.{each['name']}": each for each in operation.get("parameters", [])}
    return {
        "properties": {name: each["schema"] for name, each in parameters.items()},
        "required": [name for name, each in parameters.items() if each.get("required")],
    }


def _is_open(operation):
    return {} in (operation.get("security") or [{}])
