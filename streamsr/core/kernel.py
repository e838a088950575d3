"""How the inner loops are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(signature: str) -> Callable[[Function], Function]:
    """Compile at import, and cache on disk, so that no frame ever waits for the compiler.

    The first start waits for it, though. Loops compile quickly. An expression on whole arrays, an assignment to a row
    or a slice, and a function such as `np.median` each cost a second or two.
    """
    compiler = partial(numba.njit, signature, fastmath=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)

    def compiled(function: Function) -> Function:
        try:
            return cast(Function, compiler(cache=True)(function))
        except (RuntimeError, OSError):  # No folder can be written to, or the disk is full.
            return cast(Function, compiler(cache=False)(function))

    return compiled
