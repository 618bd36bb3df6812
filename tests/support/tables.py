"""A small config that tests vary, as tables or as a file."""

import json

INTEGRATOR = {
    "loop": {"h": 0.02},
    "state": {"x": {"range": [-1, 1], "nodes": 21}},
    "action": {"u": {"values": [-1, 0, 1], "safe": 0}},
    "objective": {"rho": 1, "cost": "abs(x)"},
    "learning": {"planning": False},
}


def merged(base, changes):
    """`changes` over `base`, table by table. None removes a key."""
    result = dict(base)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key, {}), value) if isinstance(value, dict) else value
    return result


def tables(**changes):
    return merged(INTEGRATOR, changes)


def toml(value):
    return "\n".join(f"{name} = {_inline(table)}" for name, table in value.items()) + "\n"


def _inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return repr(float(value)) if isinstance(value, float) else json.dumps(value)
