"""streamsr reads the text in camera streams, including text too small for any one frame."""

import importlib
from typing import TYPE_CHECKING

from streamsr.config.methods import Methods
from streamsr.core.process import limit_process
from streamsr.errors import InputError

if TYPE_CHECKING:
    from streamsr.api import Enhanced, enhance, read
    from streamsr.events import TextEvent
    from streamsr.transport.subscription import Subscription

__all__ = ["Enhanced", "InputError", "Methods", "Subscription", "TextEvent", "enhance", "limit_process", "read"]
__version__ = "0.1.0"


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The API takes a second to import, which the command should not pay."""
        if name not in __all__:
            raise AttributeError(f"module 'streamsr' has no attribute {name!r}")
        module = "streamsr.transport.subscription" if name == "Subscription" else "streamsr.api"
        return getattr(importlib.import_module(module), name)
