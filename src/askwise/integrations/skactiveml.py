"""askwise as a pool strategy of scikit-activeml."""

from typing import Any

import numpy as np
from skactiveml.base import SingleAnnotatorPoolQueryStrategy
from skactiveml.utils import MISSING_LABEL, is_labeled

from askwise.api import pick


class AskwiseSampling(SingleAnnotatorPoolQueryStrategy):  # type: ignore[misc]
    """``model``, ``task``, ``goal`` and ``method`` are those of ``askwise.pick``."""

    def __init__(
        self,
        model: Any = None,
        task: str | None = None,
        goal: Any = "learn",
        method: str = "localised",
        missing_label: Any = MISSING_LABEL,
        random_state: Any = None,
    ) -> None:
        super().__init__(missing_label=missing_label, random_state=random_state)
        self.model, self.task, self.goal, self.method = model, task, goal, method

    def query(self, X: Any, y: Any, candidates: Any = None, batch_size: int = 1, return_utilities: bool = False) -> Any:
        """The utilities rank the picks, since each is made given those before it."""
        X, y, candidates, batch_size, return_utilities = self._validate_data(
            X, y, candidates, batch_size, return_utilities
        )
        offered, places = self._transform_candidates(candidates, X, y)
        known = is_labeled(y, self.missing_label_)
        rows, labels = np.concatenate([offered, X[known]]), [None] * len(offered) + y[known].tolist()
        seed = int(self.random_state_.randint(2**31 - 1))
        # Only ``missing_label`` marks a candidate here, so a class may be named NA.
        names = sorted({label.strip() for label in labels if isinstance(label, str)})
        task, options = self.task or ("classification" if names else None), {"goal": self.goal, "method": self.method}
        picks = pick(rows, labels, batch_size, self.model, task, seed, classes=names, **options).rows
        count, places = (len(offered), np.arange(len(offered))) if places is None else (len(X), places)
        if not return_utilities:
            return places[picks]
        utilities = np.full((len(picks), count), np.nan)
        utilities[:, places] = 0
        for step, place in enumerate(places[picks]):
            utilities[: step + 1, place], utilities[step + 1 :, place] = len(picks) - step, np.nan
        return places[picks], utilities
