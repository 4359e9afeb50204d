"""Models with no variance of their own, beside askwise's Gaussian process.

The process lends them its kernel and its folds. They are least certain where it disagrees,
which shows bias as refits cannot.
"""

from dataclasses import dataclass
from typing import Any, Self

from askwise.core.types import Floats
from askwise.features.points import Points
from askwise.surrogates.ensemble import Ensemble
from askwise.surrogates.posterior import margin_uncertainty, spread_of
from askwise.surrogates.scale import Scale
from askwise.surrogates.surrogate import Fitted
from askwise.surrogates.target_fit import TargetFit

REFERENCE = Ensemble(full=False)
# The process's share in the probabilities whose margin is a row's spread.
_REFERENCE_SHARE = 0.3


def borrowed_targets(process: Fitted, on_its_scales: bool = False) -> list[TargetFit]:
    """Return the process's targets for a model that learns on its scales, or else the labels as they are."""
    targets = []
    for target, own in zip(process.targets, process.training.observations, strict=True):
        is_same = on_its_scales or target.classify
        targets.append(target.for_another_model(target.scale if is_same else Scale.standard(own.values[target.rows])))
    return targets


@dataclass(eq=False)
class BesideReference(Fitted):
    process: Fitted

    @property
    def reference(self) -> Fitted:
        return self.process

    @property
    def spread_name(self) -> str:
        return super().spread_name if self.classify else "the model's disagreement with a Gaussian process"

    def state(self) -> dict[str, Any]:
        return {"targets": self.targets, "process": self.process.state()}

    def light(self) -> Self:
        light = super().light()
        light.process = self.process.light()
        return light

    def scaled(self, outputs: Floats) -> list[Floats]:
        """Split outputs that are in the user's units, and put each target's on its scale."""
        return [target.scale.forward(own) for target, own in zip(self.targets, self.by_target(outputs), strict=True)]

    def disagreement(self, points: Points, mean: list[Floats], quick: bool) -> list[Floats]:
        if quick and self.classify:
            return list(map(margin_uncertainty, mean))
        spreads, theirs = [], self.process.posterior(points).mean
        for target, own, other, outputs in zip(self.targets, mean, self.process.targets, theirs, strict=True):
            gap = target.scale.from_scale(other.scale, outputs) - own
            spreads.append(spread_of(target, own + _REFERENCE_SHARE * gap, gap**2))
        return spreads
