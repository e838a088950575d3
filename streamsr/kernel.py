"""How the inner loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(signature: str) -> Callable[[Function], Function]:
    """Compile at import, and cache on disk, so that no frame ever waits for the compiler."""
    compiler = numba.njit(signature, cache=True, fastmath=True, nogil=True, error_model="numpy")
    return cast(Callable[[Function], Function], compiler)
