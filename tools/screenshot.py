"""Takes the picture of the page that the docs show: python -m tools.screenshot [OUT.png]"""

import argparse
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from tools.pages import DOCS
from tools.rig import free_port
from tools.rig.browser import chromium
from tools.rig.commands import COMMAND


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", nargs="?", type=Path, default=DOCS / "page.png")
    parser.add_argument("--size", type=int, nargs=2, default=(1360, 820))
    parser.add_argument("--scheme", choices=("dark", "light"), default="dark")
    args, address = parser.parse_args(), f"127.0.0.1:{free_port()}"
    command = [*COMMAND, "demo", "--publish", "tcp://127.0.0.1:0", "--http", address]
    with chromium() as browser, subprocess.Popen(command, stdout=subprocess.PIPE) as demo:
        try:
            demo.stdout.readline()
            page = browser.new_page(
                viewport=dict(zip(("width", "height"), args.size, strict=True)),
                color_scheme=args.scheme,
            )
            page.goto(f"http://{address}/")
            expect(page.locator(".item").nth(3)).to_be_attached()
            page.wait_for_load_state()
            page.wait_for_timeout(1500)
            page.screenshot(path=args.out)
        finally:
            demo.terminate()


if __name__ == "__main__":
    main()
