"""askwise tells you which examples to label next."""

from importlib import import_module
from typing import TYPE_CHECKING

from askwise.core.version import VERSION

if TYPE_CHECKING:
    from askwise.api import fit as fit
    from askwise.api import load as load
    from askwise.api import pick as pick
    from askwise.auditing.audit import audit as audit
    from askwise.campaign.campaign import Campaign as Campaign
    from askwise.campaign.records import Ask as Ask
    from askwise.campaign.records import Expectation as Expectation
    from askwise.campaign.records import Receipt as Receipt
    from askwise.campaign.records import Result as Result
    from askwise.campaign.records import Round as Round
    from askwise.campaign.records import RoundModel as RoundModel
    from askwise.campaign.settings import Settings as Settings
    from askwise.core.errors import AskwiseError as AskwiseError
    from askwise.core.errors import FitError as FitError
    from askwise.core.errors import InputError as InputError
    from askwise.core.errors import TooLargeError as TooLargeError
    from askwise.core.progress import Listener as Listener
    from askwise.core.progress import listening as listening
    from askwise.core.results import ErrorEstimate as ErrorEstimate
    from askwise.core.results import Forecast as Forecast
    from askwise.core.results import Outlook as Outlook
    from askwise.core.results import Passage as Passage
    from askwise.core.results import Selection as Selection
    from askwise.data.spaces import candidates as candidates
    from askwise.design.covariance import Covariance as Covariance
    from askwise.design.influence import influence as influence
    from askwise.design.orthogonal import orthogonal_array as orthogonal_array
    from askwise.design.selection import select as select
    from askwise.estimators import Classifier as Classifier
    from askwise.estimators import Regressor as Regressor
    from askwise.learner import Learner as Learner
    from askwise.report.audit import Audit as Audit
    from askwise.report.batch import Batch as Batch
    from askwise.report.simulation import Saving as Saving
    from askwise.report.simulation import Simulation as Simulation
    from askwise.report.status import Status as Status
    from askwise.simulation.simulate import simulate as simulate
    from askwise.stream.stream import Stream as Stream
    from askwise.stream.students import Opinion as Opinion
    from askwise.surrogates.deep.estimator import Deep as Deep
    from askwise.surrogates.halves.file_shards import half_sample_files as half_sample_files
    from askwise.surrogates.halves.half_sampling import HalfSample as HalfSample
    from askwise.surrogates.halves.half_sampling import half_sample as half_sample
    from askwise.surrogates.kalman.estimators import KalmanClassifier as KalmanClassifier
    from askwise.surrogates.kalman.estimators import KalmanRegressor as KalmanRegressor
    from askwise.surrogates.network.estimators import NetworkClassifier as NetworkClassifier
    from askwise.surrogates.network.estimators import NetworkRegressor as NetworkRegressor

__version__ = VERSION

# Each name is imported when first used, so that `askwise --help` does not wait for NumPy.
_EXPORTS = {
    "api": ["fit", "load", "pick"],
    "estimators": ["Classifier", "Regressor"],
    "learner": ["Learner"],
    "simulation.simulate": ["simulate"],
    "auditing.audit": ["audit"],
    "surrogates.halves.half_sampling": ["half_sample", "HalfSample"],
    "design.orthogonal": ["orthogonal_array"],
    "design.covariance": ["Covariance"],
    "design.selection": ["select"],
    "design.influence": ["influence"],
    "surrogates.network.estimators": ["NetworkClassifier", "NetworkRegressor"],
    "surrogates.kalman.estimators": ["KalmanClassifier", "KalmanRegressor"],
    "surrogates.deep.estimator": ["Deep"],
    "surrogates.halves.file_shards": ["half_sample_files"],
    "data.spaces": ["candidates"],
    "campaign.records": ["Ask", "Expectation", "Receipt", "Result", "Round", "RoundModel"],
    "campaign.settings": ["Settings"],
    "campaign.campaign": ["Campaign"],
    "stream.stream": ["Stream"],
    "stream.students": ["Opinion"],
    "core.results": ["ErrorEstimate", "Forecast", "Outlook", "Passage", "Selection"],
    "report.batch": ["Batch"],
    "report.audit": ["Audit"],
    "report.simulation": ["Saving", "Simulation"],
    "report.status": ["Status"],
    "core.errors": ["AskwiseError", "FitError", "InputError", "TooLargeError"],
    "core.progress": ["Listener", "listening"],
}

if not TYPE_CHECKING:
    _HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'askwise' has no attribute {name!r}")
        return getattr(import_module(f"askwise.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
