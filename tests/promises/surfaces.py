"""Describes the command line as data. The release's record and today's tests both use this."""

import typer

from compilewatch.main import app


def describe_commands():
    """Return each command's arguments and options, by its full name, such as `token create`."""
    return dict(_walk(typer.main.get_command(app), ()))


def _walk(command, words):
    if words:
        arguments = [_input(each) for each in command.params if each.param_type_name == "argument"]
        options = {
            flag: _input(each) | {"is_flag": each.is_flag}
            for each in command.params
            if each.param_type_name == "option"
            for flag in [*each.opts, *each.secondary_opts]
        }
        yield " ".join(words), {"arguments": arguments, "options": options}
    if hasattr(command, "list_commands"):
        for name in command.list_commands(None):
            yield from _walk(command.get_command(None, name), (*words, name))


def _input(parameter):
    return {
        "required": parameter.required,
        "repeats": parameter.multiple or parameter.nargs == -1,
        "variable": parameter.envvar,
    }
