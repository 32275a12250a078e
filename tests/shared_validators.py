"""The tests start a thousand daemons, and FastAPI would compile the same validators for the routes of each."""

from fastapi._compat.v2 import ModelField

_compile = ModelField.__post_init__
_compiled = {}


def _compile_once(field):
    info = field.field_info
    key = (info.annotation, type(info), repr(info), repr(field.config))
    if key not in _compiled:
        _compile(field)
        _compiled[key] = field._type_adapter
    field._type_adapter = _compiled[key]


def share_validators():
    ModelField.__post_init__ = _compile_once
