"""The Hugging Face models that a repro loads."""

import ast
import re

from pydantic import ValidationError

from compilewatch_common.bugs import Metadata
from compilewatch_common.syntax import dotted
from compilewatch_server.catalog.importer.program import Program

# Each function that loads a repository, with the position and the keyword of its name.
_LOADERS = {
    "from_pretrained": (0, "pretrained_model_name_or_path"),
    "hf_hub_download": (0, "repo_id"),
    "snapshot_download": (0, "repo_id"),
    "pipeline": (1, "model"),
}
_OTHER_DOWNLOADS = re.compile(r"torch\.hub\.|pretrained=True|load_dataset\(|download=True")


def downloads(program: Program) -> bool:
    """Tell whether the program fetches anything."""
    return bool(_loads(program) or _OTHER_DOWNLOADS.search(program.code))


def models_of(program: Program, notes: list[str]) -> list[str]:
    """List the repositories that the code names, for the worker to fetch, and note what it cannot fetch."""
    models: list[str] = []
    lacks_something = bool(_OTHER_DOWNLOADS.search(program.code))
    for name, revision in _loads(program):
        entry = f"{name}@{revision}" if revision else name
        try:
            models = Metadata(models=list(dict.fromkeys([*models, entry]))).models
        except ValidationError:
            lacks_something = True
    if models:
        notes.append(f"Proposed `models`, as the code loads {', '.join(models)} from Hugging Face.")
    if lacks_something:
        notes.append("The code downloads something, and runs have no network.")
    if "trust_remote_code=True" in program.code:
        notes.append("The code asks for a model's own Python files, which are never fetched.")
    return models


def _loads(program: Program) -> list[tuple[str, str]]:
    """List the name and the revision that each loading call gives, or "" where it is not a plain text."""
    texts = {dotted(node.targets[0]): node.value for node in program.nodes if isinstance(node, ast.Assign)}

    def text(node: ast.expr | None) -> str:
        node = texts.get(node.id) if isinstance(node, ast.Name) else node
        return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""

    found = []
    for call in sorted(program.calls, key=lambda call: call.lineno):
        function = dotted(call.func).rpartition(".")[2]
        if function in _LOADERS and (function != "pipeline" or "transformers" in program.code):
            position, keyword = _LOADERS[function]
            keywords = {item.arg: item.value for item in call.keywords}
            name = call.args[position] if len(call.args) > position else keywords.get(keyword)
            found.append((text(name), text(keywords.get("revision"))))
    return found
