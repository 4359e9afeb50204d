"""Predictions in the user's terms, with what is known of their errors."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from askwise.core.results import Forecast
from askwise.core.seeds import generator
from askwise.core.types import Floats, Positions, Values
from askwise.features.pool import Chunk, Pool
from askwise.learner.judge import Judge
from askwise.learner.predictors import Predictor

_ERROR_SAMPLE_ROWS = 2_000


class Forecaster:
    """Each result has an entry for each target that has labels. It holds no candidates, so it can go to workers."""

    def __init__(self, predictor: Predictor, seed: int) -> None:
        self.predictor, self._seed = predictor, seed

    @cached_property
    def judges(self) -> list[Judge]:
        return list(map(Judge, self.predictor.guides, self.predictor.scales, self.predictor.out_of_fold))

    def prepare(self) -> None:
        """Do here, once, what every worker would otherwise do for itself."""
        for judge, guide in zip(self.judges, self.predictor.guides, strict=True):
            _ = judge.probabilities if guide.training.classify else judge.error_bars

    def predictions(self, chunk: Chunk, outputs: list[Floats] | None = None) -> list[Values]:
        predictor, unreadable = self.predictor, chunk.pool.unreadable[chunk.positions]
        outputs = predictor.outputs(chunk) if outputs is None else outputs
        predictions = [
            guide.target.classes[predictor.decisions(chunk, place, outputs[place])]
            if guide.training.classify
            else predictor.scales[place].shown(outputs[place][:, 0])
            for place, guide in enumerate(predictor.guides)
        ]
        if not unreadable.any():
            return predictions
        return [np.where(unreadable, np.nan if own.dtype.kind == "f" else np.array(None), own) for own in predictions]

    def forecasts(self, chunk: Chunk, level: float = 0.9) -> list[Forecast]:
        outputs = self.predictor.outputs(chunk)
        views = zip(self.judges, outputs, self.predictions(chunk, outputs), strict=True)
        forecasts = [judge.forecast(chunk.X, own, prediction, level) for judge, own, prediction in views]
        for forecast in forecasts:
            for values in forecast.uncertainty, forecast.interval, forecast.probabilities:
                values[chunk.pool.unreadable[chunk.positions]] = np.nan
        return forecasts

    def on_sample(self, pool: Pool, positions: Positions, ask: Callable[..., Any]) -> list[Any]:
        """Put a question to each judge about some of these rows or, if there are none, about the labelled ones."""
        if len(positions) == 0:
            return [ask(judge) for judge in self.judges]
        chunk = Chunk(pool, generator(self._seed, "error").permutation(positions)[:_ERROR_SAMPLE_ROWS])
        return [ask(judge, chunk.X, own) for judge, own in zip(self.judges, self.predictor.outputs(chunk), strict=True)]
