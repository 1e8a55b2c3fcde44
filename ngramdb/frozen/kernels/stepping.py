"""A scorer's `step` with no Python code in between, which would take as long as all the rest.

So this kernel takes and returns Python's own objects, through the stable part of its C interface.
"""

from typing import Any

import numpy as np

from ngramdb.frozen.kernels.backoff import follow_state, is_own_state
from ngramdb.frozen.kernels.machine import (
    OBJECT,
    array_at,
    for_single_calls,
    inner,
    item_at,
    model_at,
    numba,
    scratch,
)
from ngramdb.frozen.kernels.text import id_of_bytes
from ngramdb.text.tokenizers.sentences import BOS, UNK

_INTEGER, _FLOAT = numba.int64, numba.float64
_SPACE, _A, _Z, _DELETE = b" AZ\x7f"


def _python(name: str, result: Any, *arguments: Any) -> Any:
    return numba.types.ExternalFunction(name, result(*arguments))


_as_utf8 = _python("PyUnicode_AsUTF8AndSize", _INTEGER, OBJECT, _INTEGER)
_as_integer = _python("PyLong_AsLongLong", _INTEGER, OBJECT)
_as_float = _python("PyFloat_AsDouble", _FLOAT, OBJECT)
_new_integer = _python("PyLong_FromLongLong", OBJECT, _INTEGER)
_new_float = _python("PyFloat_FromDouble", OBJECT, _FLOAT)
_new_tuple = _python("PyTuple_New", OBJECT, _INTEGER)
_get_item = _python("PyTuple_GetItem", OBJECT, OBJECT, _INTEGER)
_set_item = _python("PyTuple_SetItem", numba.int32, OBJECT, _INTEGER, OBJECT)
_clear_error = _python("PyErr_Clear", numba.void)
_keep = _python("Py_IncRef", numba.void, OBJECT)
_drop = _python("Py_DecRef", numba.void, OBJECT)
_call = _python("PyObject_CallObject", OBJECT, OBJECT, OBJECT)


@inner
def _pair(first: Any, second: Any) -> Any:
    """It takes over the references to both."""
    pair = _new_tuple(2)
    _set_item(pair, 0, first)
    _set_item(pair, 1, second)
    return pair


@inner
def _is_normal(word: Any, lowercase: bool) -> bool:
    """Whether it is sure that normalising would not change it."""
    for byte in word:
        if not _SPACE < byte < _DELETE or (lowercase and _A <= byte <= _Z):
            return False
    return len(word) > 0


@for_single_calls
def step(scorer: Any, state: Any, word: Any) -> Any:
    """`scorer` is a model's address, the factor for its log10s, and the same step in Python.

    That one takes whatever is not a normalised word after a state of this model.
    """
    address, context, size = _as_integer(_get_item(scorer, 0)), _as_integer(state), scratch()
    text = _as_utf8(word, size) if is_own_state(model_at(address), context) else 0
    if text:
        spelling = array_at(text, item_at(size, 0, np.int64), np.uint8)
        number = id_of_bytes(address, spelling)
        if number != BOS and (number != UNK or _is_normal(spelling, model_at(address).lowercase)):
            log, following, _ = follow_state(address, context, number)
            scale = _as_float(_get_item(scorer, 1))
            return _pair(_new_float(log * scale), _new_integer(following))
    _clear_error()
    _keep(state)
    _keep(word)
    arguments = _pair(state, word)
    result = _call(_get_item(scorer, 2), arguments)
    _drop(arguments)
    return result
