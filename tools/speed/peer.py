"""Runs the benchmark's peer on several clips, and loads its nets once, as `streamsr read` does."""

import runpy
import sys


def main(script: str, *clips: str) -> None:
    peer_main, engines = runpy.run_path(script)["main"], []
    load = peer_main.__globals__["RapidOCR"]

    def loaded_once(**settings: object) -> object:
        if not engines:
            engines.append(load(**settings))
        return engines[0]

    peer_main.__globals__["RapidOCR"] = loaded_once
    for clip in clips:
        sys.argv = [script, clip]
        peer_main()


if __name__ == "__main__":
    main(*sys.argv[1:])
