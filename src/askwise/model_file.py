"""."""

from pathlib import Path
from typing import Any

from askwise.core.results import ErrorEstimate
from askwise.model import Model


def save_model(model: Model, errors: list[ErrorEstimate], path: Path) -> None:
    raise NotImplementedError


def check_model_destination(path: Path) -> None:
    raise NotImplementedError


def load_model(path: Path, model: Any) -> Any:
    raise NotImplementedError
