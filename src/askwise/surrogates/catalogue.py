"""The one table of the surrogates that have a name, and the surrogate for whatever else ``model=`` is."""

import inspect
from typing import Any

from askwise.core.errors import InputError, require_choice
from askwise.core.importing import import_object
from askwise.surrogates import named
from askwise.surrogates.deep.backend import reads_texts
from askwise.surrogates.deep.estimator import Deep, as_estimator
from askwise.surrogates.deep_network import DeepNetwork
from askwise.surrogates.ensemble import Ensemble
from askwise.surrogates.estimator import Estimator, NamedEstimator
from askwise.surrogates.own.fit import check_model
from askwise.surrogates.surrogate import Surrogate

DEFAULT_MODEL = "blend"
SURROGATES: dict[str, Surrogate] = {
    "blend": Ensemble(),
    "gp": Ensemble(full=False),
    "linear": NamedEstimator(named.linear),
    "forest": NamedEstimator(named.forest),
    "boosting": NamedEstimator(named.boosting),
    "network": NamedEstimator(named.network),
}


def surrogate_for(model: Any, device: Any = None) -> Surrogate:
    """``model`` is a name, a surrogate, an estimator, a training function or a network. None is the default model."""
    model = as_estimator(DEFAULT_MODEL if model is None else model, device)
    if isinstance(model, str):
        require_choice("model", model, SURROGATES)
        return SURROGATES[model]
    if isinstance(model, Surrogate):
        return model
    check_model(model)
    return DeepNetwork(model) if isinstance(model, Deep) else Estimator(model)


def name_of(surrogate: Surrogate) -> str | None:
    """Return None for a model of the user's own."""
    return next(
        (name for name, own in SURROGATES.items() if (type(own), own.name) == (type(surrogate), surrogate.name)), None
    )


def on_features(surrogate: Surrogate) -> Surrogate:
    """Give the user's model askwise's features, where the rows are cells of text that it could not take."""
    if isinstance(surrogate, DeepNetwork) and reads_texts(surrogate.model.network):
        return surrogate
    is_own = isinstance(surrogate, Estimator | DeepNetwork) and surrogate.reads != "features"
    return Estimator.on_features(surrogate.model) if is_own else surrogate  # type: ignore[attr-defined]


def import_model(name: str | None) -> Any:
    """Import ``module:object``, and leave the name of one of askwise's models as it is."""
    if name is None or ":" not in name:
        require_choice("model", name or DEFAULT_MODEL, (*SURROGATES, "module:object"))
        return name
    model = import_object(name, "model")
    try:
        return model() if inspect.isclass(model) else model
    except Exception as error:
        raise InputError(f"Cannot load the model {name!r}: {type(error).__name__}: {error}") from error
