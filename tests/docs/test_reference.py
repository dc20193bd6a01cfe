"""The reference names everything that the product offers, and nothing else."""

from typing import get_args

import pytest
import typer
from pydantic import BaseModel

from compilewatch.arguments.judging import JudgingArguments
from compilewatch.main import COMMANDS as ARGUMENTS
from compilewatch.main import app
from compilewatch_common.bugs import Metadata
from compilewatch_common.settings import Settings
from tests.docs.manual import DOCS, first_column, sections

REFERENCE = DOCS / "reference"


def commands(group, prefix=""):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield prefix + name, command
        if hasattr(command, "list_commands"):
            yield from commands(command, f"{prefix}{name} ")


def table_of(field):
    """Returns the model of a setting that is a table or a list of tables, or else None."""
    types = [field.annotation]
    for each in types:
        if isinstance(each, type) and issubclass(each, BaseModel):
            return each
        types += get_args(each)
    return None


def keys(model, prefix=""):
    for name, field in model.model_fields.items():
        table = table_of(field)
        yield from keys(table, f"{prefix}{name}.") if table else [prefix + name]


def documented_flags(heading):
    return {code.split()[0] for code in first_column(sections(REFERENCE / "commands.md")[heading])}


COMMANDS = dict(commands(typer.main.get_command(app)))
JUDGING = {name for name, (arguments, _) in ARGUMENTS.items() if issubclass(arguments, JudgingArguments)}
SHARED = {"Every command": COMMANDS.keys(), "Commands that judge scripts": JUDGING}
"""The sections that list flags for several commands, each with those commands."""


def test_every_command_has_a_section():
    assert sections(REFERENCE / "commands.md").keys() - {"Commands", *SHARED} == COMMANDS.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_in_its_commands_section(name):
    options = [each for each in COMMANDS[name].params if each.param_type_name == "option"]
    flags = {flag for option in options for flag in option.opts}
    shared = [documented_flags(heading) for heading, names in SHARED.items() if name in names]
    assert documented_flags(name) == flags.difference(*shared)


@pytest.mark.parametrize("name", sorted(JUDGING))
def test_the_judging_commands_have_the_flags_that_they_are_said_to_share(name):
    flags = {flag for each in COMMANDS[name].params for flag in each.opts}
    assert documented_flags("Commands that judge scripts") <= flags


def test_every_setting_is_in_its_tables_section():
    documented = set()
    for heading, text in sections(REFERENCE / "settings.md").items():
        if heading == "General":
            documented |= first_column(text)
        elif heading.startswith("`["):
            documented |= {f"{heading.strip('`[]')}.{key}" for key in first_column(text)}
    assert documented == set(keys(Settings))


def test_every_key_of_a_bug_file_is_described():
    assert first_column(sections(REFERENCE / "bug-file.md")["Keys"]) == Metadata.model_fields.keys()
