"""Python's values as JSON, and its types as JSON Schema."""

import dataclasses
import datetime
import enum
import json
import types
import typing
import uuid
from collections.abc import Mapping, Sequence, Set
from decimal import Decimal
from pathlib import PurePath
from typing import Any

SCALARS = {
    bool: "boolean",
    int: "integer",
    float: "number",
    Decimal: "number",
    str: "string",
    type(None): "null",
}
AS_TEXT = (Decimal, PurePath, uuid.UUID, datetime.date, datetime.time, datetime.timedelta)


def as_arguments(arguments: Mapping[str, Any]) -> Any:
    """An object that cannot be shown is refused, since it may be what tells two calls apart."""
    return json.loads(json.dumps(arguments, default=plainer, allow_nan=False))


def as_result(value: Any) -> Any:
    def or_its_text(value: Any) -> Any:
        try:
            return plainer(value)
        except TypeError:
            return str(value)

    text = json.dumps(value, default=or_its_text, allow_nan=False, ensure_ascii=False)
    # Half of a surrogate pair is no text.
    return json.loads(text.encode(errors="replace"))


def plainer(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, AS_TEXT):
        return str(value)
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Set):
        return sorted(value, key=repr)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON: name its parameter in `ignore`")


def schema_of(annotation: Any) -> dict[str, Any]:
    """A type that is not known here allows any value."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    kind = origin or annotation
    if origin is typing.Annotated:
        return schema_of(parts[0])
    if origin is typing.Literal:
        return {"enum": as_result(parts)}
    if origin in (typing.Union, types.UnionType):
        choices = [schema_of(part) for part in parts]
        are_plain = all(list(choice) == ["type"] for choice in choices)
        return {"type": sorted({choice["type"] for choice in choices})} if are_plain else {"anyOf": choices}
    if not isinstance(kind, type):
        return {}
    if kind in SCALARS:
        return {"type": SCALARS[kind]}
    if issubclass(kind, enum.Enum):
        return {"enum": as_result(list(kind))}
    if issubclass(kind, (*AS_TEXT, bytes, str)):
        return {"type": "string"}
    if issubclass(kind, (Sequence, Set)):
        # Only an argument itself is read as the number that it spells.
        has_items = len(parts) == 1 and "Decimal" not in str(parts[0])
        return {"type": "array"} | ({"items": schema_of(parts[0])} if has_items else {})
    if issubclass(kind, Mapping) or dataclasses.is_dataclass(kind):
        return {"type": "object"}
    return {}
