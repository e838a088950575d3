"""Sets up decoding on a graphics device."""

import av
from av.codec.hwaccel import HWAccel, hwdevices_available


def accelerator(setting: str) -> HWAccel:
    """`setting` is `KIND` or `KIND:DEVICE`. A codec that the device lacks is decoded by the CPU."""
    kind, _, device = setting.partition(":")
    return HWAccel(kind, device or None, allow_software_fallback=True)


def fault(setting: str) -> str | None:
    """Why it cannot decode H.264 on this machine, or None if it can."""
    kind = setting.partition(":")[0]
    if kind not in hwdevices_available():
        return f"this PyAV was built without {kind}; it has: {', '.join(hwdevices_available()) or 'none'}"
    try:
        decoder = av.CodecContext.create("h264", "r", hwaccel=accelerator(setting))
    except (av.FFmpegError, ValueError):
        return f"no such {kind} device was found, or its driver is missing"
    return None if decoder.is_hwaccel else f"PyAV cannot decode with {kind}"
