"""What the forms share: reading their fields, and wording a refusal."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import Form, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import TypeAdapter, ValidationError

from compilewatch_common.errors import CompilewatchError

T = TypeVar("T")
FormText = Annotated[str, Form()]


def refusal(error: HTTPException | CompilewatchError) -> tuple[int, str]:
    return (error.status_code, error.detail) if isinstance(error, HTTPException) else (422, str(error))


def filled(shape: type[T], **defaults: str) -> Callable[[Request], T]:
    """Make a dependency that reads the query, less the empty values of choices that a form left open."""
    adapter = TypeAdapter(shape)

    def read(request: Request) -> T:
        try:
            return adapter.validate_python(defaults | {k: v for k, v in request.query_params.items() if v})
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from error

    return read
