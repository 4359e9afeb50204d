"""What a state file holds of a table's stream. Changing a field of any record in it needs a new format version."""

from dataclasses import dataclass, field
from typing import Any, Self

from askwise.core.results import Passage
from askwise.core.types import Positions, Values
from askwise.io.records import Storable
from askwise.stream.failures import FailedRegions
from askwise.stream.gate import Gate
from askwise.stream.layout import Layout
from askwise.stream.pending import Spread
from askwise.stream.recipe import make_stream
from askwise.stream.stream import Stream, Tally
from askwise.stream.students import Student
from askwise.surrogates.kalman.trainer import Trainer


@dataclass(frozen=True, eq=False)
class LearnedFilter(Storable):
    """What a Kalman estimator has learned. Its arguments follow from the recipe."""

    trainer: Trainer
    classes: Values | None
    output_of_class: Positions | None

    @classmethod
    def of(cls, student: Student) -> Self | None:
        if not student.is_trained:
            return None
        model = student.model
        return cls(model.trainer_, *((model.classes_, model.output_of_class_) if student.classify else (None, None)))

    def restore(self, student: Student) -> None:
        model, student.is_trained = student.model, True
        model.trainer_, model.n_features_in_ = self.trainer, len(self.trainer.kept_rows[0])
        if student.classify:
            model.classes_, model.output_of_class_ = self.classes, self.output_of_class
        else:
            model.is_flat_ = self.trainer.outputs == 1


@dataclass(frozen=True, eq=False)
class StreamProgress(Storable):
    """How far a stream has come. A table's stream learns each answer at once, so nothing is pending or waiting."""

    gate: Gate
    tally: Tally
    filters: list[LearnedFilter | None]  # the model's, and then those of the committee
    dealt: int  # how many labels the committee has had
    label_spread: Spread
    failed_regions: FailedRegions

    @classmethod
    def of(cls, stream: Stream) -> Self:
        assessor = stream.assessor
        filters, dealt = list(map(LearnedFilter.of, assessor.students)), getattr(assessor.committee, "dealt", 0)
        return cls(stream.gate, stream.tally, filters, dealt, assessor.label_spread, stream.failed_regions)

    def restore(self, stream: Stream) -> Stream:
        assessor = stream.assessor
        stream.gate, stream.tally, assessor.label_spread = self.gate, self.tally, self.label_spread
        stream.failed_regions = self.failed_regions
        if assessor.committee:
            assessor.committee.dealt = self.dealt
        for student, learned in zip(assessor.students, self.filters, strict=True):
            if learned:
                learned.restore(student)
        return stream


@dataclass(frozen=True, eq=False)
class StreamSnapshot(Storable):
    recipe: dict[str, Any] = field(default_factory=dict)  # the options that were given, by name
    layout: Layout | None = None
    progress: StreamProgress | None = None  # none before the task is known

    def stream(self) -> Stream | None:
        if self.layout is None or self.progress is None:
            return None
        return self.progress.restore(make_stream(self.recipe, self.layout.task, self.layout.columns))


@dataclass(frozen=True, eq=False)
class SavedRows(Storable):
    """Some rows' results, with a hash of each row by which it is known when it comes again."""

    hashes: Values
    passage: Passage

    def head(self, count: int) -> "SavedRows":
        return SavedRows(self.hashes[:count], self.passage.take(slice(count)))

    def state(self) -> dict[str, Any]:
        return {"hashes": self.hashes, **{name: getattr(self.passage, name) for name in _RESULTS}}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["hashes"], Passage(**{name: state[name] for name in _RESULTS}))


_RESULTS = ("value", "uncertainty", "low", "high", "source", "out_of_domain")
