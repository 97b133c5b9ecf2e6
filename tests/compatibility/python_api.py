"""Prints the Python package's public names as JSON, with each parameter's kind and default."""

import inspect
import json

import trun


def parameters(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def members(name, kind):
    yield f"{name}.__mro__", [f"{base.__module__}.{base.__name__}" for base in kind.__mro__]
    for member, value in inspect.getmembers(kind):
        is_public = not member.startswith("_") or member in ("__init__", "__enter__", "__exit__")
        if is_public and inspect.isfunction(value):
            yield f"{name}.{member}", parameters(value)
        elif not member.startswith("_") and not hasattr(OSError, member):
            yield f"{name}.{member}", None


names = {}
for name in trun.__all__:
    value = getattr(trun, name)
    names.update(members(name, value) if inspect.isclass(value) else {name: parameters(value)})
names.pop("Pool.__init__", None)  # Only run_pool makes a Pool.
print("{\n" + ",\n".join(f'"{name}": {json.dumps(each)}' for name, each in names.items()) + "\n}")
