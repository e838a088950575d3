"""Measures every method, and rewrites the results in docs/methods.md: python -m tools.methods.measure BENCH [NAME...]

BENCH is the benchmark's folder. With names, only those results are made again.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2

from streamsr.inference import download
from tools.methods import detectors, estimators, languages, registration, tuning
from tools.pages import DOCS, fill

PAGE = DOCS / "methods.md"
RESULTS = {
    "sheet": estimators.sheet,
    "default": estimators.default_on_dv,
    "tesseract": estimators.by_tesseract,
    "builtin": estimators.by_builtin,
    "frames": estimators.by_frames,
    "tuning": tuning.estimated_and_fixed,
    "registration": registration.both_kinds,
    "mser": detectors.lines_found,
    "classifiers": detectors.classifiers,
    "languages": languages.six_languages,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(RESULTS))
    args = parser.parse_args()
    if unknown := set(args.names) - set(RESULTS):
        parser.error(f"no such result: {', '.join(unknown)}")
    if not download.find():
        parser.error("the figures are with the second reader: set STREAMSR_PPOCR")
    with ProcessPoolExecutor(initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        for name in args.names or RESULTS:
            fill(PAGE, name, RESULTS[name](pool, args.bench.absolute()))


if __name__ == "__main__":
    main()
