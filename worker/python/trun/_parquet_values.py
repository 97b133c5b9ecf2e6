"""The values of Parquet's rows: labels from folders, nanoseconds without pandas, and JSON."""

from __future__ import annotations

import base64
import datetime
import json
import math
import re
import urllib.parse
from collections.abc import Callable
from typing import Any

_NULL_LABEL = "__HIVE_DEFAULT_PARTITION__"


def labels_of(names: list[str]) -> list[dict[str, Any]]:
    """Returns each file's labels, from folders such as label=a, typed as pyarrow types them."""
    found: list[dict[str, Any]] = []
    for name in names:
        pairs = (folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder)
        found.append({urllib.parse.unquote(k): urllib.parse.unquote(v) for k, v in pairs})
    for key in dict.fromkeys(key for labels in found for key in labels):
        texts = [labels.get(key, _NULL_LABEL) for labels in found]
        are_numbers = all(text == _NULL_LABEL or _is_int32(text) for text in texts)
        for labels, text in zip(found, texts):
            labels[key] = None if text == _NULL_LABEL else int(text) if are_numbers else text
    return found


def _is_int32(text: str) -> bool:
    return re.fullmatch("-?[0-9]{1,20}", text) is not None and -(2**31) <= int(text) < 2**31


class Timestamp(datetime.datetime):
    """A datetime that also has the `nanosecond` of pandas' Timestamp."""

    nanosecond = 0

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (*super().__reduce_ex__(protocol), vars(self))

    def isoformat(self, sep: str = "T", timespec: str = "auto") -> str:
        if timespec != "auto" or not self.nanosecond:
            return super().isoformat(sep, timespec)
        text = super().isoformat(sep, "microseconds")
        end = text.index(".") + 7
        return f"{text[:end]}{self.nanosecond:03}{text[end:]}"


class Timedelta(datetime.timedelta):
    """A timedelta that also has the `nanoseconds` of pandas' Timedelta."""

    nanoseconds = 0

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (*super().__reduce_ex__(protocol), vars(self))


def _time_from(count: int, kind: Any) -> Any:
    import pyarrow

    micros, nanos = divmod(count, 1000)
    if pyarrow.types.is_duration(kind):
        span = Timedelta(microseconds=micros)
        span.nanoseconds = nanos
        return span
    if pyarrow.types.is_time64(kind):
        return pyarrow.scalar(micros, pyarrow.time64("us")).as_py()
    plain = pyarrow.scalar(micros, pyarrow.timestamp("us", kind.tz)).as_py()
    moment = Timestamp.combine(plain, plain.timetz())
    moment.nanosecond = nanos
    return moment


def _with_counts(kind: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Returns the type with integers for nanoseconds, and what makes times of those again."""
    import pyarrow

    def unless_null(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda value: None if value is None else convert(value)

    if getattr(kind, "unit", None) == "ns":
        return pyarrow.int64(), unless_null(lambda count: _time_from(count, kind))
    if pyarrow.types.is_struct(kind):
        parts = {field.name: _with_counts(field.type) for field in kind}
        plain = pyarrow.struct({name: part[0] for name, part in parts.items()})
        return plain, unless_null(lambda row: {k: parts[k][1](v) for k, v in row.items()})
    if pyarrow.types.is_map(kind):
        (keys, key), (items, item) = _with_counts(kind.key_type), _with_counts(kind.item_type)
        return pyarrow.map_(keys, items), unless_null(
            lambda pairs: [(key(k), item(v)) for k, v in pairs]
        )
    if kind.num_fields == 1:  # This is one of the kinds of list.
        items, item = _with_counts(kind.value_type)
        return pyarrow.large_list(items), unless_null(lambda values: list(map(item, values)))
    return kind, lambda value: value


def rows_of(batch: Any) -> list[dict[str, Any]]:
    try:
        rows: list[dict[str, Any]] = batch.to_pylist()
    except ValueError:  # pyarrow needs pandas for nanoseconds.
        columns = batch.to_struct_array()
        plain, restore = _with_counts(columns.type)
        rows = list(map(restore, columns.cast(plain).to_pylist()))
    return rows


def _duration_text(span: datetime.timedelta) -> str:
    """Returns ISO 8601, as pandas writes it."""
    micros = (span.days * 86400 + span.seconds) * 10**6 + span.microseconds
    count = micros * 1000 + getattr(span, "nanoseconds", 0)
    seconds, nanos = divmod(abs(count), 10**9)
    fraction = f".{nanos:09}".rstrip("0").rstrip(".")
    clock = f"{seconds // 3600 % 24}H{seconds // 60 % 60}M{seconds % 60}{fraction}S"
    return f"{'-' * (count < 0)}P{seconds // 86400}DT{clock}"


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime.timedelta):
        return _duration_text(value)
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {name: _finite(each) for name, each in value.items()}
    return list(map(_finite, value)) if isinstance(value, (list, tuple)) else value


_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_as_text
).encode


def to_json(row: dict[str, Any]) -> str:
    """JSON has no NaN or infinity, so those become null."""
    try:
        return _encode(row)
    except ValueError:
        return _encode(_finite(row))
