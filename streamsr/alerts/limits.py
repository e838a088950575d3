"""Raises and clears the alerts of the rules on values. Their states outlast a restart."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any, Literal

from streamsr.alerts.memory import deleted, renewed
from streamsr.alerts.rule import Rule
from streamsr.events import UNREADABLE_S, Value
from streamsr.journal.rule_states import KEPT_S, RuleState

LIMIT = "limit"
MARGIN_SHARE, MARGIN_STEPS = 0.05, 2.5
"""A value is near a limit within this share of it, or within so many steps of the display's last digit."""
HOVER_S = 60.0
"""An alert is cleared when its value has been back for `for_s`, up to this. Near the limit it takes at least this."""

Condition = Literal["limit", "unreadable"]
MayRaise = Callable[[Condition], bool]
"""This is asked when an alert is due. One that is held back is raised later, if its condition still holds."""


class Limits:
    """This has one camera's latest values, and where each rule on them stands."""

    def __init__(self, camera: str, changes: list[RuleState]) -> None:
        self._camera, self._changes = camera, changes
        self.values: dict[str, Value] = {}
        """There are none while the camera is offline."""
        self._pts_offset_s = 0.0
        self._states: dict[tuple[str, str], RuleState] = {}
        """A rule's condition has one while it is raised, or is about to be. `since_s` is when it began to turn."""

    def note(self, value: Value, now_s: float) -> None:
        self.values[value.name], self._pts_offset_s = value, value.pts - now_s

    def restore(self, state: RuleState) -> None:
        self._states[state.rule, state.detail["condition"]] = state

    def keep_only(self, rules: dict[str, Rule], now_s: float) -> None:
        """Forgets the states of rules that have gone, or are now about another value."""
        for key, state in list(self._states.items()):
            if key[0] not in rules or rules[key[0]].config.value != state.detail["name"]:
                self._changes.append(deleted(self._states.pop(key)))
        self._changes += renewed(self._states, now_s)

    def check(self, rule: Rule, is_down: bool, may_raise: MayRaise, now_s: float) -> Iterator[dict[str, Any]]:
        """Yields the fields of each alert that is due. While a value is unknown, its limit neither rises nor clears."""
        config, value = rule.config, self.values.get(rule.config.value or "")
        if value and value.value is not None and (config.above, config.below) != (None, None):
            holds = rule.passes(value.value)
            clear_s = max(config.for_s, HOVER_S) if _is_near(rule, value) else min(config.for_s, HOVER_S)
            yield from self._turn(rule, "limit", holds, config.for_s if holds else clear_s, may_raise, now_s)
        if config.unreadable_s is not None and (value or is_down):
            holds = not value or value.value is None
            wait_s = config.unreadable_s - (UNREADABLE_S if value else 0) if holds else 0
            yield from self._turn(rule, "unreadable", holds, wait_s, may_raise, now_s)

    def _turn(
        self, rule: Rule, condition: Condition, holds: bool, wait_s: float, may_raise: MayRaise, now_s: float
    ) -> Iterator[dict[str, Any]]:
        name = rule.config.value
        detail = {"camera": self._camera, "name": name, "condition": condition, "raised": False, "turning": False}
        blank = RuleState(LIMIT, rule.name, f"{self._camera}/{condition}", now_s, now_s + KEPT_S, "", detail)
        state = old = self._states.get((rule.name, condition), blank)
        raised = state.detail["raised"]
        if holds != raised and not state.detail["turning"]:
            state = replace(blank, detail=detail | {"raised": raised, "turning": True})
        is_due = holds != raised and now_s - state.since_s >= wait_s and (raised or may_raise(condition))
        if is_due or holds == raised:
            state = replace(state, detail=detail | {"raised": holds})
        if state != old:
            self._save(state)
        if is_due:
            value = self.values.get(name or "")
            about = asdict(value) if value else {"name": name, "value": None, "text": "", "confidence": 0.0}
            about.pop("type", None)
            about |= {"pts": round(now_s + self._pts_offset_s, 3)} if value else {}
            yield about | {"state": "raised" if holds else "cleared", "condition": condition}

    def _save(self, state: RuleState) -> None:
        key = state.rule, state.detail["condition"]
        if state.detail["raised"] or state.detail["turning"]:
            self._states[key] = state
        else:
            self._states.pop(key, None)
            state = deleted(state)
        self._changes.append(state)


def _is_near(rule: Rule, value: Value) -> bool:
    assert value.value is not None
    step = 10.0 ** -len(value.text.partition(".")[2])
    limits = (limit for limit in (rule.config.above, rule.config.below) if limit is not None)
    return any(abs(value.value - limit) <= max(MARGIN_SHARE * abs(limit), MARGIN_STEPS * step) for limit in limits)
