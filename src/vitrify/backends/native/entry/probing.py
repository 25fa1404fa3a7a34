"""Turns a program's probes into numbers, for the one native function that runs them.

An operand is a position in a table: first the call's arguments and the objects that probes find,
and from `REGISTERS` on the constants. A variable that is only tested against a constant needs no
register:

    v = globals["np"]; v is numpy    ->    globals["np"] is numpy
"""

from __future__ import annotations

from typing import Any

from vitrify.signature.guards import Guards, Source
from vitrify.signature.probes import Probe, Slot

REGISTERS = 64
KEEP = -1


class Probing:
    """Each of `steps` is a slot, an owner, a key, and what is expected or else `KEEP`."""

    def __init__(self, guards: Guards) -> None:
        self.constants: list[Any] = []
        self.steps: list[tuple[int, int, int, int]] = []
        self._namespace = guards.namespace
        self._places = {source.variable: place for source, place in guards.positions.items()}
        self.registers = len(guards.positions)
        # The arguments are in their registers from the start.
        pending = [p for p in reversed(guards.probes or ()) if not _takes_argument(p)]
        while pending:
            probe = pending.pop()
            if not self._is_new(probe.expected):
                self._add(probe, self.place(probe.expected))
            elif pending and _pins(pending[-1], probe.expected):
                self._places[probe.expected.variable] = self.place(pending.pop().expected)
                self._add(probe, self.place(probe.expected))
            else:
                self._add(probe, KEEP)
                self._places[probe.expected.variable] = self.registers
                self.registers += 1
        self.inputs = [self.place(each.source) for each in guards.inputs]

    def place(self, operand: Any) -> int:
        if isinstance(operand, Source):
            if operand.variable in self._places:
                return self._places[operand.variable]
            operand = self._namespace[operand.variable]
        self.constants.append(operand)
        return REGISTERS + len(self.constants) - 1

    def _is_new(self, operand: Any) -> bool:
        name = operand.variable if isinstance(operand, Source) else None
        return name is not None and name not in self._places and name not in self._namespace

    def _add(self, probe: Probe, expected: int) -> None:
        self.steps.append((probe.slot, self.place(probe.owner), self.place(probe.key), expected))


def _takes_argument(probe: Probe) -> bool:
    return isinstance(probe.owner, Source) and probe.owner.variable == "args"


def _pins(probe: Probe, source: Source) -> bool:
    return probe.slot is Slot.ITSELF and probe.owner is source
