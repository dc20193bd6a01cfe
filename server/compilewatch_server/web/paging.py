"""Cursors that name the last item seen, so that pages neither skip nor repeat when rows are added."""

import base64
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Query

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.web.schemas import Page

T = TypeVar("T")


@dataclass
class Paging:
    cursor: Annotated[str | None, Query(max_length=1000)] = None
    limit: Annotated[int, Query(ge=1, le=1000)] = 500

    def page(self, items: Iterable[T], key: Callable[[T], tuple[Any, ...]]) -> Page[T]:
        """Each part of a key must be rebuilt by calling its type on its text, as versions and ints are."""
        ordered = sorted(items, key=key)
        if self.cursor and ordered:
            after = self._decoded(self.cursor, key(ordered[0]))
            ordered = [item for item in ordered if key(item) > after]
        shown = ordered[: self.limit]
        if len(ordered) == len(shown):
            return Page(items=shown, next=None)
        last = json.dumps([str(part) for part in key(shown[-1])])
        return Page(items=shown, next=base64.urlsafe_b64encode(last.encode()).decode())

    @staticmethod
    def _decoded(cursor: str, example: tuple[Any, ...]) -> tuple[Any, ...]:
        try:
            parts = json.loads(base64.urlsafe_b64decode(cursor))
            return tuple(type(like)(str(part)) for like, part in zip(example, parts, strict=True))
        except (ValueError, TypeError) as error:
            raise CompilewatchError("this cursor did not come from this route") from error
