"""Reads the project's Dockerfile. It knows the instructions that the file uses, and refuses any other."""

import json
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

ROOT = Path(__file__).parents[2]
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass
class State:
    """How a command starts at some point of a build, or in the finished image."""

    variables: dict = field(default_factory=lambda: {"PATH": _DEFAULT_PATH})
    user: int = 0
    folder: str = "/"
    volumes: tuple = ()
    health: str | None = None
    command: list | None = None

    def after(self, instruction, text):
        match instruction:
            case "ENV":
                pairs = (word.split("=", 1) for word in shlex.split(text))
                new = {name: Template(value).substitute(self.variables) for name, value in pairs}
                change = {"variables": self.variables | new}
            case "USER":
                change = {"user": int(text)}
            case "WORKDIR":
                change = {"folder": text}
            case "VOLUME":
                change = {"volumes": (*self.volumes, text)}
            case "HEALTHCHECK":
                change = {"health": text.partition("CMD ")[2]}
            case "CMD":
                change = {"command": json.loads(text)}
            case "RUN" | "COPY" | "EXPOSE":
                change = {}
            case _:
                raise NotImplementedError(instruction)
        return State(**vars(self) | change)


@dataclass
class Stage:
    parent: str
    state: State
    """After the last step."""
    steps: list = field(default_factory=list)
    """Each instruction, its text, and the state that it starts in."""


def stages():
    text = re.sub(r"(?m)^\s*#.*\n", "", (ROOT / "Dockerfile").read_text()).replace("\\\n", " ")
    found = {}
    for instruction, rest in re.findall(r"(?m)^(\w+) (.*)$", text):
        if instruction == "FROM":
            parent, name = rest.split(" AS ")
            stage = found[name] = Stage(parent, found[parent].state if parent in found else State())
        else:
            stage.steps.append((instruction, rest, stage.state))
            stage.state = stage.state.after(instruction, rest)
    return found


def context():
    """List what .dockerignore lets through. That file is a `*` and then the exceptions."""
    everything, *exceptions = re.findall(r"(?m)^[^#\n].*$", (ROOT / ".dockerignore").read_text())
    assert everything == "*" and all(line.startswith("!") for line in exceptions)
    return [line[1:] for line in exceptions]
