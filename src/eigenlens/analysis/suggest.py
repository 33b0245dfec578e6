"""What each rule says about the number of components."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..core import crossval, keep
from ..core.fit import fit
from ..core.model import Model
from ..errors import EigenlensError, UndefinedError
from .study import Study

QUICK = {
    "95%": keep.Keep(partial(keep.reaching, 0.95)),
    **{name: rule for name, rule in keep.NAMED.items() if name != "cv"},
}
QUICK_SIMULATION = 4e8  # multiplications in one draw of the parallel analysis
QUICK_MLE = 1500  # columns


def from_spectrum(model: Model, name: str) -> int:
    """A rule's answer, if the eigenvalues at hand settle it quickly."""
    shape, rule = model.shape, QUICK[name]
    slow = (name == "parallel" and shape.simulation_cost > QUICK_SIMULATION) or (
        name == "mle" and shape.columns > QUICK_MLE
    )
    if slow:
        raise UndefinedError(f"it is slow on a table of this size; ask for it with -k {name}")
    if model.knows_all_shares or not rule.needs_all:
        if name == "mle" and shape.rows < shape.columns:
            raise UndefinedError("it needs at least as many rows as columns")
        if (k := rule.decide(model.shares, shape)) <= len(model.shares):
            return k
    raise UndefinedError(f"it needs more than the {len(model.shares)} eigenvalues that were found")


def quick(model: Model) -> tuple[dict[str, int], dict[str, str]]:
    """The quick rules' answers, and why any of them has none."""
    answers, reasons = {}, {}
    for name in QUICK:
        try:
            answers[name] = from_spectrum(model, name)
        except UndefinedError as error:
            reasons[name] = str(error)
    return answers, reasons


def at_any_cost(study: Study, name: str) -> int:
    if name == "cv":
        return crossval.best_count(crossval.prediction_errors(study.source, study.settings))
    if name not in QUICK:
        raise EigenlensError(f"There is no rule {name!r}. Choose from {', '.join([*QUICK, 'cv'])}.")
    try:
        return from_spectrum(study.model, name)
    except UndefinedError:
        return fit(study.source, replace(study.settings, keep=QUICK[name])).model.k
