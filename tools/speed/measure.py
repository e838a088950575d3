"""Measures speed, and rewrites the results in docs/performance.md: python -m tools.speed.measure BENCH [NAME...]

BENCH is the accuracy benchmark's folder. With names, only those results are made again. Run it on an idle machine.
"""

import argparse
import secrets
from pathlib import Path

from streamsr.inference import download
from tools.pages import DOCS, fill
from tools.speed import files, finding, inner, live
from tools.speed.clips import Clips

RESULTS = {
    "cameras": live.cameras,
    "latency": live.latency,
    "decoding": files.against_decoding,
    "peer": files.against_peer,
    "scaling": files.scaling,
    "interfaces": files.interfaces,
    "solve": inner.one_solve,
    "budgets": inner.budgets,
    "finding": finding.lists_and_search,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(RESULTS))
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="of the clips; by default a new one")
    parser.add_argument("--work", type=Path, default=Path("build/speed"), help="where the clips are kept")
    args = parser.parse_args()
    if unknown := set(args.names) - set(RESULTS):
        parser.error(f"no such result: {', '.join(unknown)}")
    if not download.find():
        parser.error("the figures are with the second reader: set STREAMSR_PPOCR")
    args.work.mkdir(parents=True, exist_ok=True)
    clips = Clips(args.work.absolute(), args.seed, args.bench.absolute())
    fill(DOCS / "performance.md", "seed", f"The clips below are from seed {args.seed}.")
    for name in args.names or RESULTS:
        fill(DOCS / "performance.md", name, RESULTS[name](clips))


if __name__ == "__main__":
    main()
