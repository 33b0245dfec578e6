"""A fitted model: what its input looks like, the steps that prepare it, and the decomposition that scores it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol

from ..matrix.block import Block
from ..methods.decomposition import Decomposition
from ..methods.missing.imputer import ComponentImputer, Imputer

Missing = Literal["impute", "drop", "raise"]


class Schema(NamedTuple):
    names: tuple[str, ...] | None = None  # of the columns
    missing: Missing = "raise"  # what becomes of missing values
    gap_markers: tuple[str, ...] = ()  # further ways in which a table writes them


class Step(Protocol):
    """A fitted change to rows."""

    def apply(self, block: Block) -> Block: ...


@dataclass(frozen=True)
class Model:
    schema: Schema
    steps: tuple[Step, ...]
    decomposition: Decomposition

    def prepared(self, block: Block) -> Block:
        """The rows as the decomposition takes them."""
        for step in self.steps:
            block = step.apply(block)
        return block

    @property
    def imputer(self) -> Imputer | None:
        """The one that was fitted, if the fitted rows had missing values."""
        return next((step for step in self.steps if isinstance(step, Imputer)), None)

    def imputing(self) -> Model:
        """This model, with a step that estimates missing values in new rows."""
        if any(isinstance(step, Imputer | ComponentImputer) for step in self.steps):
            return self
        return replace(self, steps=(*self.steps, ComponentImputer(self.decomposition)))
