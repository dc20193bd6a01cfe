"""Sizes in bytes, as settings spell them."""

import re
from typing import Annotated

from pydantic import BeforeValidator, ByteSize


def _nothing_else(value: object) -> object:
    """Refuse trailing text, since pydantic would take `1,5 GB` for one byte."""
    if isinstance(value, str) and not re.fullmatch(r"\s*\d*\.?\d+\s*[A-Za-z]*\s*", value):
        raise ValueError('write a size like "1.5 GB"')
    return value


Size = Annotated[ByteSize, BeforeValidator(_nothing_else)]
