"""The plain module that an exported or packaged program came from, which is what eager runs in its place."""

from __future__ import annotations

import contextlib
import copy
import functools
from typing import Any, Callable, NamedTuple

import torch
from torch.utils._pytree import tree_map

from . import snapshot
from .callers import TORCH
from .walk import SCALARS, Walk


class Origin(NamedTuple):
    """A module as it was when it was exported, with its example inputs. Its tensors are the original's."""

    module: Any
    args: Any
    kwargs: Any

    @classmethod
    def of(cls, module: Any, args: Any, kwargs: Any) -> Origin | None:
        """Return None for a module that cannot be copied."""
        try:
            return cls(_replica(module), *_in_new_containers((args, kwargs or {})))
        except Exception:
            return None

    def frozen(self) -> Origin:
        """Copy the tensors too, as packaging does."""
        memo = {
            id(each): each.detach().clone()
            for each in snapshot.tensors_in(self.module).values()
            if not each.is_leaf
        }
        return self._replace(module=copy.deepcopy(self.module, memo))

    def run(self, args: Any, kwargs: Any, holder: Any = None) -> Any:
        """Run the module as an exported program does: its tensors change, and its Python state does not.

        With a `holder`, that module's parameters and buffers are used in place of the original's.
        """
        module = _replica(self.module, holder)
        buffers = dict(module.named_buffers()) if isinstance(module, torch.nn.Module) else {}
        args, kwargs = _in_new_containers((args, kwargs))
        result = module(*args, **kwargs)
        for name, old in buffers.items():
            new = _counterpart(module, f".{name}", old)
            if new is not old and new.shape == old.shape:
                old.data.copy_(new.detach())
        return result

    def try_out(self, function: Callable[..., Any]) -> Any:
        """Call `function` on the example inputs, and put back every tensor that it may have changed."""
        everything = filter(snapshot.is_tensor, self._reachable(self.args, self.kwargs).values())
        with snapshot.unseen():
            kept = [(each, each.detach().clone()) for each in everything if snapshot.is_plain(each)]
        try:
            args, kwargs = _replica((self.args, self.kwargs))
            result = function(*args, **kwargs)
            return tree_map(lambda each: each.clone() if snapshot.is_tensor(each) else each, result)
        finally:
            with snapshot.unseen():
                for tensor, values in kept:
                    with contextlib.suppress(RuntimeError):  # Overlapping elements, which nothing can write.
                        tensor.data.copy_(values)

    def conditions(self, args: Any, kwargs: Any, with_sizes: bool) -> list[Any]:
        """List what a trace of this call takes for granted: Python's values, and the form of each tensor."""
        return [
            (path, value.dtype, value.shape if with_sizes else value.dim())
            if snapshot.is_tensor(value)
            else (path, value if isinstance(value, SCALARS) else type(value))
            for path, value in self._reachable(args, kwargs).items()
        ]

    def _reachable(self, args: Any, kwargs: Any) -> dict[str, Any]:
        code = getattr(getattr(self.module, "forward", self.module), "__code__", None)
        walk = Walk(code.co_filename if code and not code.co_filename.startswith(TORCH) else "/nowhere/")
        with snapshot.unseen():
            walk.add("", (args, kwargs))
            walk.add_surroundings(self.module, with_constants=True)
        return walk.found


def _in_new_containers(root: Any) -> Any:
    """Copy the lists and dicts of a call's arguments, which tracing or running the module may change."""
    return tree_map(lambda each: each, root)


def _replica(root: Any, holder: Any = None) -> Any:
    """Copy everything but the tensors."""
    return copy.deepcopy(
        root, {id(each): _counterpart(holder, path, each) for path, each in snapshot.tensors_in(root).items()}
    )


def _counterpart(holder: Any, path: str, default: Any) -> Any:
    found = functools.reduce(lambda owner, name: getattr(owner, name, None), path.split(".")[1:], holder)
    return found if snapshot.is_tensor(found) else default
