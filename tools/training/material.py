"""The fonts, photographs and word lists that training draws on, from the packages in debian-packages.txt."""

import re
import subprocess
import zlib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
from fontTools.ttLib import TTFont

from streamsr.core.geometry import Pixels
from streamsr.recognize.alphabet import ALPHABET
from streamsr.simulate.sign import SEGMENTS

PACKAGES = Path(__file__).with_name("debian-packages.txt").read_text().split()
NOT_FOR_SIGNS = re.compile(
    r"math|symbol|dingbat|D050000L|Z003|chorus|init|keyboard|_K\.|weather|thin|hairline|extralight|ultralight|icons"
    r"|arrow|cmunu|cmunc|cmunv|cmunti|cmunbi|smallcaps|SC[-.]|outline|cond.*light|DSEG14|SEGG|Biolinum_R[BI]?O|tamil|OCRB[EFX]"
    r"|QT(Ding|Story|Arabian|Fraktur|Linoscroll|London|BlackForest|Clay|Cloistered|Tumble|Snow)",
    re.IGNORECASE,
)
TEX_FAMILIES = re.compile(
    r"/(alegreya|alfaslabone|almendra|archivo|arvo|atkinson|bitter|cascadia-code|chivo|cinzel|cooperhewitt|crimsonpro"
    r"|cuprum|cyklop|eczar|fira|forum|hindmadurai|inriafonts|iwona|josefin|lexend|librebodoni|librefranklin|marcellus"
    r"|merriweather|mintspirit|montserrat|nunito|overlock|playfair|plex|poiretone|qualitype|raleway|rosario"
    r"|sourcecodepro|sourcesanspro|spectral)/"
)
"""These are the families that are taken from TeX Live's one large package."""
CAPITALS_ONLY = re.compile(r"bebas|routed|roadgeek2005.*series[ab]\b", re.IGNORECASE)
PLAIN = re.compile(r"liberation|croscore|dejavu|freefont|urw-base35|open-sans|roboto|roadgeek|texgyre|opendin|lato")
SHARES = {"fonts-dseg": 9, "qualitype": 6}
"""These have many different designs in one family."""
WALLPAPERS = re.compile(
    r"(Bridge|Dragonfly|Picture_0B|Picture_1A|aitzgorri|friends|life|picosdeeuropa|seeding|sunset)_by.*jpg"
    r"|nature/.*jpg|Elephants\.jpg"
    r"|(Autumn|BytheWater|ColdRipple|ColorfulCups|EveningGlow|FallenLeaf|Grey|OneStandsOut|Path)/.*/2560x1600\.jpg"
)
TOWN_PHOTOS = re.compile(r"data/(aero[13]|building|home|leuven[AB])\.jpg")
SKIMAGE_PHOTOS = ("brick.png", "camera.png", "chelsea.png", "coffee.png", "grass.png", "gravel.png", "rocket.jpg")


@dataclass(frozen=True)
class Font:
    """A font is a file, with the characters that it has and how often it is drawn."""

    path: str
    characters: frozenset[str]
    share: float
    script: str = ""
    """This is empty for Latin."""


def installed(package: str) -> list[Path]:
    listing = subprocess.run(["dpkg", "-L", package], capture_output=True, text=True, check=True).stdout
    return [path for path in map(Path, listing.splitlines()) if path.is_file() and not path.is_symlink()]


def _families() -> dict[str, list[Path]]:
    families = {name: installed(name) for name in PACKAGES if name.startswith("fonts-")}
    for path in installed("texlive-fonts-extra"):
        if family := TEX_FAMILIES.search(str(path)):
            families.setdefault(family[1], []).append(path)
    return families


@cache
def fonts(held_out: bool) -> list[Font]:
    """One family in six of the less common ones is held out, with all its faces."""
    found = [] if held_out else [Font(SEGMENTS, frozenset("0123456789.- "), 2)]
    for family, paths in _families().items():
        if held_out != (not PLAIN.search(family) and family not in SHARES and zlib.crc32(family.encode()) % 6 == 0):
            continue
        faces = [path for path in paths if path.suffix in (".ttf", ".otf") and not NOT_FOR_SIGNS.search(path.name)]
        for path in faces:
            known = set(ALPHABET) & set(map(chr, TTFont(path, lazy=True).getBestCmap() or ()))
            if family == "fonts-dseg":
                known &= set("0123456789.:- ")
            elif CAPITALS_ONLY.search(path.name):
                known = {c for c in known if not c.islower()}
            slanted = re.search("ital|obli|It\\.", path.name, re.IGNORECASE)
            share = SHARES.get(family, 4 if PLAIN.search(family) else 1) * (0.3 if slanted else 1) / len(faces) ** 0.8
            if known >= set("0123456789 "):
                found.append(Font(str(path), frozenset(known), share))
    return found


@cache
def photographs(held_out: bool | None) -> list[Pixels]:
    """Returns each photograph at several sizes. Buildings and streets, which look most like text, count three times.

    One photograph in four is held out. None asks for them all.
    """
    paths = [path for package in PACKAGES if "fonts" not in package for path in installed(package)]
    chosen = [path for path in paths if WALLPAPERS.search(str(path))]
    chosen += 3 * [path for path in paths if TOWN_PHOTOS.search(str(path))]
    chosen += [Path(str(files("skimage") / "data" / name)) for name in SKIMAGE_PHOTOS]
    apart = sorted(set(chosen), key=lambda path: path.parts[::-1])[::4]
    sizes = []
    for path in (path for path in chosen if held_out in (None, path in apart)):
        photo = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        for width in (1100, 640, 360):
            shrink = min(1.0, width / photo.shape[1])
            sizes.append(cv2.resize(photo, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA))
    return sizes


@cache
def vocabulary() -> tuple[list[str], np.ndarray]:
    """Returns words and their cumulative probabilities. SCOWL's lists are graded by how common the words are."""
    shares = {
        "scowl/english-words.10": 0.42,
        "scowl/english-words.20": 0.2,
        "scowl/english-words.35": 0.14,
        "scowl/english-upper.35": 0.03,
        "scowl/english-upper.50": 0.09,
        "french": 0.04,
        "spanish": 0.04,
        "ngerman": 0.04,
        "portuguese": 0.04,
        "italian": 0.02,
        "dutch": 0.02,
    }
    words, probabilities = [], []
    for name, share in shares.items():
        listed = Path("/usr/share/dict", name).read_text(encoding="latin-1" if "scowl" in name else "utf-8").split()
        usable = [word for word in listed if "'" not in word and len(word) < 13 and set(word) <= set(ALPHABET)]
        shortness = np.array([0.72 ** max(3, len(word)) for word in usable])
        words += usable
        probabilities.append(share * shortness / shortness.sum())
    return words, np.cumsum(np.concatenate(probabilities)) / sum(shares.values())
