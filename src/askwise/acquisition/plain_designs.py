"""The papers' plain forms: a criterion on the half-sample covariance, or on the Kalman filter's, as it is."""

from functools import cached_property, reduce
from typing import ClassVar

from askwise.acquisition.acquisition import Picks
from askwise.acquisition.variance_reduction import VarianceReduction
from askwise.core.types import Floats
from askwise.design.constraints import Constraints
from askwise.design.covariance import Covariance, stack
from askwise.features.points import Points
from askwise.surrogates.halves.subsets import DEFAULT_SHARDS
from askwise.surrogates.kalman.covariance import fit_filter, joint_covariance
from askwise.surrogates.kalman.estimators import KalmanEstimator
from askwise.surrogates.training_set import TrainingSet


class HalfSampleDesign(VarianceReduction):
    criterion: ClassVar[str] = "I"

    @property
    def description(self) -> str:
        return f"{self.criterion}-optimal picks on the half-sample covariance"

    def covariance(self, points: Points) -> Covariance:
        return self.fitted.half_sample(DEFAULT_SHARDS).covariance(self.fitted.inputs(points))

    def select(self, points: Points, counts: Floats, constraints: Constraints, n: int) -> Picks:
        kept, counts = self.shortlist(points, counts, constraints, n)
        pending = [self.covariance(own) for own in self.pending if len(own)]
        asked = reduce(stack, pending) if pending else ()
        return self.greedy(
            self.covariance(points[kept]), kept, constraints, n, self.criterion, weights=counts, asked=asked
        )


class GOptimalDesign(HalfSampleDesign):
    criterion, weighs_constraints = "G", False


class ClusterDesign(HalfSampleDesign):
    criterion, weighs_constraints = "cluster", False

    @property
    def description(self) -> str:
        return "one row from each cluster of half-sample contrasts"


class KalmanDesign(HalfSampleDesign):
    @property
    def description(self) -> str:
        return "I-optimal picks on the covariance P of one Kalman-trained network"

    def covariance(self, points: Points) -> Covariance:
        own = self.fitted.estimators
        if own and all(isinstance(estimator, KalmanEstimator) for estimator in own):
            return joint_covariance(own, self.fitted.inputs(points))
        return joint_covariance(self._filters, points.X)

    @cached_property
    def _filters(self) -> list[KalmanEstimator]:
        training = self.fitted.training
        sets = (TrainingSet.of(training.points.features, target, self.seed)[0] for target in training.observations)
        return [
            fit_filter(own.on_scale(fit.scale.forward))
            for own, fit in zip(sets, self.fitted.reference.targets, strict=True)
        ]
