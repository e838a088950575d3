"""The states of a line, and the only place where one leads to another."""

from enum import Enum, auto
from typing import NamedTuple


class State(Enum):
    """This is what the pipeline does with a line."""

    TENTATIVE = auto()
    """It is fused in every frame, and read as evidence comes."""
    CONFIRMED = auto()
    """Its text is sure. It is idle, which means that it is only checked for change."""
    DOUBTFUL = auto()
    """More reads are unlikely to make its text sure. It is idle until it grows, or until its retry."""
    REJECTED = auto()
    """It is not text. It is idle, and keeps the detector's mistake from starting another line."""
    LOST = auto()
    """The frames no longer show it. It coasts on its predicted path, where it may be found again."""
    ENDED = auto()
    """It has been lost for too long, or another line has taken its place."""


class Facts(NamedTuple):
    """These are the facts about a line that decide its state."""

    expired: bool
    visible: bool
    sure: bool
    promising: bool
    """Whether another read could change a decision."""
    has_text: bool


def next_state(state: State, facts: Facts) -> State:
    if state is State.ENDED or facts.expired:
        return State.ENDED
    if not facts.visible:
        return State.LOST
    if facts.sure:
        return State.CONFIRMED
    if facts.promising:
        return State.TENTATIVE
    return State.DOUBTFUL if facts.has_text else State.REJECTED
