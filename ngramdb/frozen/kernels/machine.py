"""What the kernels need from Numba: compiling, calling, and working with plain addresses."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from ngramdb.common.errors import import_extra
from ngramdb.frozen.layout import LEVEL, MODEL

numba = import_extra("numba", "compiled")
_extending = import_extra("numba.extending", "compiled")
_intrinsic = _extending.intrinsic
_cgutils = numba.core.cgutils

F = TypeVar("F", bound=Callable[..., Any])
Record = Any  # One element of a structured array, with its fields as attributes.

SCRATCH_BYTES = 1 << 14

_FOLDER = Path(__file__).parent
_SOURCES = [*_FOLDER.parent.glob("layout.py"), *sorted(_FOLDER.glob("*.py"))]
_VERSION = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))


class _PythonObject(numba.types.Opaque):  # type: ignore[misc, name-defined]
    """One that a kernel takes and returns as it is."""


OBJECT = _PythonObject("python_object")
_extending.register_model(_PythonObject)(_extending.models.OpaqueModel)
_extending.unbox(_PythonObject)(lambda kind, own, context: _extending.NativeValue(own))
_extending.box(_PythonObject)(lambda kind, own, context: own)


def _cached(function: F, **options: bool) -> F:
    # Numba's cache notices a change to a function's own file, and not to those that it calls.
    function.__qualname__ += f"_{_VERSION:08x}"
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No folder can take the cache, as on a read-only system.
        return cast(F, numba.njit(**options)(function))


def for_batches(function: F) -> F:
    """Lets other threads run meanwhile."""
    return _cached(function, nogil=True)


def for_single_calls(function: F) -> F:
    """Keeps the GIL, as letting go of it would take a fifth of the call."""
    return _cached(function)


def inner(function: F) -> F:
    """For other kernels to call. It may not allocate, and so need not count references."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(forceinline=True, error_model="numpy", **options)(function))


def entry_point(kernel: Any, *examples: object) -> Callable[..., Any]:
    """A kernel for arguments like these, without the dispatcher that takes half of a short call.

    `object` stands for an argument that the kernel takes as it is.
    """
    kinds = (OBJECT if own is object else numba.typeof(own) for own in examples)
    return cast(Callable[..., Any], kernel.compile(tuple(kinds)))


def _item_typing(typing: Any, address: Any, index: Any, dtype: Any) -> Any:
    """One item of an array that begins at an address. A record's fields can be written to."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.inttoptr(arguments[0], context.get_data_type(dtype.dtype).as_pointer())
        return context.unpack_value(builder, dtype.dtype, builder.gep(first, [arguments[1]]))

    return dtype.dtype(numba.int64, numba.int64, dtype), generate


def _array_typing(typing: Any, address: Any, size: Any, dtype: Any) -> Any:
    """As `numba.carray`, which an `inner` function cannot call."""
    kind = numba.types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, item = context.make_array(kind)(context, builder), context.get_data_type(dtype.dtype)
        data, stride = (
            builder.inttoptr(arguments[0], item.as_pointer()),
            context.get_abi_sizeof(item),
        )
        numba.np.arrayobj.populate_array(
            array, data, [arguments[1]], [_cgutils.intp_t(stride)], stride, None
        )
        return array._getvalue()

    return kind(numba.int64, numba.int64, dtype), generate


def _prefetch_typing(typing: Any, address: Any) -> Any:
    """Ask the processor to fetch some memory, without waiting for it. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        ir, number = _cgutils.ir, _cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [_cgutils.voidptr_t, number, number, number])
        call = _cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        pointer = builder.inttoptr(arguments[0], _cgutils.voidptr_t)
        builder.call(call, [pointer, number(0), number(3), number(1)])  # Read; keep; data.

    return numba.void(numba.int64), generate


def _scratch_typing(typing: Any) -> Any:
    """The address of SCRATCH_BYTES on the caller's stack, good until that function returns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        memory = _cgutils.alloca_once(builder, _cgutils.intp_t, SCRATCH_BYTES // 8)
        return builder.ptrtoint(memory, _cgutils.intp_t)

    return numba.int64(), generate


item_at, array_at = _intrinsic(_item_typing), _intrinsic(_array_typing)
prefetch, scratch = _intrinsic(_prefetch_typing), _intrinsic(_scratch_typing)


@inner
def model_at(address: int) -> Record:
    return item_at(address, 0, MODEL)


@inner
def level_of(model: Record, n: int) -> Record:
    return item_at(model.levels, n - 1, LEVEL)


@inner
def clamped(index: int, size: int) -> int:
    """A valid index, whatever a file said."""
    return np.int64(min(np.uint64(index), np.uint64(size - 1)))  # type: ignore[return-value]
