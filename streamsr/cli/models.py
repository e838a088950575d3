"""`streamsr models`"""

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress

from streamsr.inference import download


def pull_reader() -> None:
    console = Console(stderr=True)
    columns = ("second reader", BarColumn(), DownloadColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)
        folder = download.pull(lambda done, size: bar.update(task, completed=done, total=size))
    print(f"The second reader is in {folder}")
