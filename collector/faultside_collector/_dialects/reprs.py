"""Python reprs, which instrumentations fall back on for a value that JSON cannot hold. They are parsed, never run."""

import ast
import re
import warnings
from typing import Any

_MAX_REPR = 4_000_000
_STRING = r"""'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+\""""
# What has no repr that parses: <Role.USER: 'user'>, or <function run.<locals>.<lambda> at 0x7f61>.
_OPAQUE = re.compile(rf"{_STRING}|<[\w.]+: (?P<member>{_STRING})>|(?P<object><(?:[^<>\n]|<[^<>\n]*+>)*+>)")


def read_repr(text: object) -> Any:
    """Each object becomes a dict of its fields, with its class's name under `__class__`. None if it does not parse."""
    if not isinstance(text, str) or len(text) > _MAX_REPR:
        return None
    source = _OPAQUE.sub(lambda found: found["member"] or ("None" if found["object"] else found[0]), text)
    try:
        with warnings.catch_warnings(action="ignore"):  # a stray backslash would be reported on stderr
            return _value(ast.parse(source, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Tuple() | ast.List():
            return list(map(_value, node.elts))
        case ast.Dict():
            return {str(key and _value(key)): _value(value) for key, value in zip(node.keys, node.values, strict=True)}
        case ast.Call():
            fields = {str(keyword.arg).lstrip("_"): _value(keyword.value) for keyword in node.keywords}
            return fields | {"__class__": ast.unparse(node.func)}
        case ast.Constant() | ast.UnaryOp():
            return ast.literal_eval(node)
    return None
