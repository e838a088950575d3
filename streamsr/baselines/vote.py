"""Combines Tesseract's transcripts of a line into one text and a calibrated confidence."""

import math
from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from streamsr.baselines.tesseract import Transcript
from streamsr.core.text import normalized_text
from streamsr.recognize.formats import Formats
from streamsr.recognize.reading import NO_TEXT, Conditions, Reading, calibrated, circumstances

VOTERS = 4
LEAST_SAY = 0.2
"""What a transcript counts for when Tesseract has no confidence in it."""
FADING = 0.85
"""And this much less for each that has come after it, from more frames."""


def vote(transcripts: Sequence[Transcript], seen: Conditions, formats: Formats) -> Reading:
    """Of the last VOTERS, oldest first, the one that is nearest to the rest."""
    voters = [
        (normalized_text(one.text), (LEAST_SAY + one.score) * FADING**age)
        for age, one in enumerate(reversed(transcripts))
    ]

    def nearness(one: Transcript) -> tuple[float, float]:
        return sum(
            say * Levenshtein.normalized_similarity(normalized_text(one.text), text) for text, say in voters
        ), one.score

    winner = max((one for one in transcripts if one.text), key=nearness, default=None)
    if not winner:
        return NO_TEXT
    agreeing = [one.score for one in transcripts if normalized_text(one.text) == normalized_text(winner.text)]
    support = len(normalized_text(winner.text)) * (2 * winner.score - 1)
    features = circumstances(winner.text, seen) | {
        "agreement": len(agreeing) / VOTERS,
        "no dissent": float(len(agreeing) == len(transcripts)),
        "best score": -math.log(1.01 - max(agreeing)),
        "mean score": -math.log(1.01 - sum(agreeing) / len(agreeing)),
    }
    return calibrated(formats.spelling(winner.text) or winner.text, support, "tesseract", features)
