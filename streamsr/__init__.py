"""streamsr reads the text in camera streams, including text too small for any one frame."""

import os

__version__ = "0.1.0"

# onnxruntime reads this when it is imported. streamsr contacts no host that the user did not name.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
