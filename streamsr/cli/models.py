"""`streamsr models`"""

from streamsr.inference import download


def pull_reader() -> None:
    print(f"The second reader is in {download.pull()}")
