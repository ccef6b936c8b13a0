"""One record as a JSON object, or as Python prints a dict. Nothing is evaluated."""

import json
import re

from fleetfit_core.errors import DataError

_DEPTH = 8
_PYTHON_TOKEN = re.compile(
    r""""(?:[^"\\]|\\.)*+"?|'((?:[^'\\]|\\.)*+)('?)|\b(?:None|True|False|nan|inf)\b"""
)
_JSON_WORD = {"None": "null", "True": "true", "False": "false", "nan": "NaN", "inf": "Infinity"}
# Numbers stay as they were written, like the cells of any other file.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def parse_record(text: str) -> dict[str, str]:
    """Values as text, by name. Nested names are joined by dots; nulls and lists give ""."""
    try:
        try:
            record = _DECODER.decode(text)
        except ValueError:
            record = _DECODER.decode(_PYTHON_TOKEN.sub(_as_json, text))
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise DataError("it is not a whole JSON object")
    return _flattened(record, "", _DEPTH)


def _as_json(token: re.Match[str]) -> str:
    if not token[2]:
        return _JSON_WORD.get(token[0], token[0])
    return '"' + token[1].replace("\\'", "'").replace('"', '\\"') + '"'


def _storable(text: str) -> str:
    """JSON can escape half a surrogate pair, which cannot be written as UTF-8."""
    return text.encode(errors="replace").decode()


def _flattened(record: dict[str, object], prefix: str, depth: int) -> dict[str, str]:
    if depth == 0:
        raise DataError(f"it is nested more than {_DEPTH} deep")
    values = {}
    for key, value in record.items():
        name = prefix + _storable(key)
        if isinstance(value, dict):
            values.update(_flattened(value, name + ".", depth - 1))
        elif isinstance(value, bool):
            values[name] = "true" if value else "false"
        else:
            values[name] = _storable(value).strip() if isinstance(value, str) else ""
    return values
