"""``askwise.Stream``: the loop of the paper's five algorithms."""

from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from askwise.core.errors import InputError, require_choice, require_count, require_level
from askwise.core.executor import chunks
from askwise.core.options import Reading, with_options
from askwise.core.results import Passage
from askwise.core.seeds import generator
from askwise.core.types import Floats, Mask, Positions, Rows, Values
from askwise.io.frames import as_values
from askwise.io.records import Storable
from askwise.io.rows import join_rows
from askwise.stream.assessor import Assessment, Assessor
from askwise.stream.committee import Committee
from askwise.stream.criteria import default_criterion
from askwise.stream.failures import FailedRegions
from askwise.stream.gate import Bound, Gate, Limits
from askwise.stream.pending import Pending
from askwise.stream.rows import Encoded, RowReader, stretches, unreadable_passage
from askwise.stream.students import Opinion, Student
from askwise.surrogates.own.rows import plain_rows
from askwise.teacher.messages import read_label

Teacher: TypeAlias = Callable[[int, Any], Any]

DEFAULT_BUDGET = 0.1
_WARMUP = 10
_SHARDS = 4
_MOST_ROWS = 256


@dataclass
class Tally(Storable):
    scored: int = 0  # answers that came after the warm-up
    missed: int = 0  # those of them that were predicted wrongly
    out_of_domain: int = 0


class Stream:
    """Decides, row by row, whether to ask for a label, and teaches a copy of ``model`` each answer.

    Args:
        model: A Kalman estimator, or any model with ``partial_fit``. It may be trained already.
        budget: The share of rows that may be asked about; 0.1 if nothing else limits them.
        tolerance: Ask where the interval reaches further than this, or the chance of a wrong class is greater.
        max_calls: Never ask more often than this.
        bounds: The paper's ``(c-, c+)``. Each is a number, None, or a function of the rows seen.
        criterion: A name, or a function from an ``Opinion`` to scores of which the highest are asked about.
        references: For several numeric outputs, the combinations of them whose variances are summed.
        committee: Adds the disagreement of: half-sample models for this many shards, a list of models,
            a ``HalfSample``, or a function of the rows.
        warmup: How many first rows are asked about whatever their score.
        labelled: ``(X, y)`` to learn before the stream starts, which costs no budget.
        batch: How many answers to gather for each update of the model.
        level: The share of labels that an interval should hold.

    Attributes:
        answers: Each ``(row, label)`` that was told, or that a teacher gave.
        last: The model's value and interval for the row last passed to ``ask``.
    """

    @with_options(Reading, without=("group", "means", "non_numeric", "confirm", "as_run", "sheet", "decimal"))
    def __init__(
        self,
        model: Any,
        budget: float | None = None,
        *,
        tolerance: float | None = None,
        max_calls: int | None = None,
        bounds: tuple[Bound, Bound] | None = None,
        criterion: str | Callable[[Opinion], Floats] | None = None,
        references: Any = None,
        committee: Any = None,
        warmup: int | None = None,
        labelled: tuple[Rows, Any] | None = None,
        task: str | None = None,
        classes: Iterable[Any] | None = None,
        batch: int = 1,
        level: float = 0.9,
        seed: int = 0,
        **options: Any,
    ) -> None:
        """The class describes the arguments. The options are for rows that hold more than numbers."""
        if task is not None:
            require_choice("task", task, ("regression", "classification"))
        require_count("batch", batch)
        require_level(level)
        classes = None if classes is None else list(classes)
        self._student = student = Student(model, task, classes, seed)
        if criterion is None:
            criterion = default_criterion(student)
            committee = _SHARDS if criterion == "none" and committee is None else committee
        if committee is not None:
            committee = Committee(
                committee, model, "classification" if student.classify else "regression", classes, seed
            )
        references = None if references is None else np.atleast_2d(np.asarray(references, dtype=float))
        self.assessor = Assessor(student, criterion, references, committee)
        if warmup is None:
            warmup = 0 if student.is_trained else max(_WARMUP, 2 * len(student.classes))
        require_count("warmup", warmup, least=0)
        budget = DEFAULT_BUDGET if budget is None and tolerance is None and bounds is None else budget
        self.gate = Gate(Limits(budget, tolerance, max_calls, bounds), self.assessor.sign, warmup, seed)
        self._reader, self._pending = RowReader(model, Reading.of(options)), Pending()
        self._batch, self._level, self._seed = batch, level, seed
        self._waiting: list[tuple[Rows, Values]] = []
        self._updates, self.tally, self.failed_regions = 0, Tally(), FailedRegions()
        self.last: Passage | None = None
        self.answers: list[tuple[Rows, Any]] = []
        if labelled is not None:
            self.learn(*labelled)

    @property
    def model(self) -> Any:
        return self._student.model

    @property
    def seen(self) -> int:
        return self.gate.seen

    @property
    def asked(self) -> int:
        return self.gate.asked

    @property
    def pending(self) -> int:
        return len(self._pending)

    @property
    def out_of_domain(self) -> int:
        """How many rows were beyond the upper bound, or where the teacher keeps failing."""
        return self.tally.out_of_domain

    @property
    def columns(self) -> dict[str, str]:
        """What became of each column, unless the rows are plain numbers."""
        return {column.name: column.role for column in self._reader.columns}

    @property
    def efficiency(self) -> float:
        """The share of rows asked about, after the warm-up, that were predicted wrongly.

        A number is wrong if it is off by more than the tolerance or, without one, lies outside its interval.
        """
        return self.tally.missed / self.tally.scored if self.tally.scored else np.nan

    def ask(self, row: Any) -> bool:
        """Say whether this row's label is wanted. If so, its near-duplicates are not, until ``tell``."""
        rows = (encoded := self._reader.one(row)).values
        if encoded.unreadable[0]:
            self.last = unreadable_passage(1)
            return False
        self._pending.notice(rows)
        is_scored, view = self._is_past_warmup(), self.assessor.assess(rows, self._level)
        self.last, asks = self._decide(view, 0, *self._openings(rows), None)
        if asks:
            self._pending.add(rows, self.last if is_scored else None)
        return asks

    def tell(self, row: Any, label: Any) -> None:
        """Give a label, at any time and in any order. None or NaN withdraws the question."""
        rows, labels = (encoded := self._reader.one(row)).values, read_label(label, self._student.classify)
        if encoded.unreadable[0]:
            return
        if labels is not None:
            self._learn(rows, labels, encoded.given(0))
        was_asked, expected = self._pending.remove(rows)
        if labels is not None:
            self._score(expected, labels)
            self.gate.warmup -= not was_asked

    def run(self, X: Rows | Iterable[Any], teacher: Teacher) -> Passage:
        """Go through a table, or any iterable of rows. ``teacher(position, row)`` returns a label, or None."""
        if not callable(teacher):
            raise InputError("The teacher is a function (position, row) -> label. For labels that you have, use train.")
        if isinstance(X, Sized):
            X = plain_rows(X)
            parts = self._run(self._read(X), lambda at, row: teacher(at, X[at] if isinstance(X, list) else row))
        else:
            parts = [
                passage
                for at, row in enumerate(X)
                for passage in self._run(self._reader.one(row), lambda *_: teacher(at, row), to_come=None)  # noqa: B023
            ]
        self.flush()
        return Passage.join(parts or [Passage.unknown(0)])

    def train(self, X: Rows, y: Any, epochs: int = 1) -> Passage:
        """Algorithm 4: go through labelled rows, shuffled, and learn only from those that pass the gate.

        Returns the last epoch's passage, in the order of ``X``.
        """
        require_count("epochs", epochs)
        rows, labels = self._table(X, y)
        for _ in range(epochs):
            order = generator(self._seed, "epoch", self.seen).permutation(len(labels))
            passage = self.run(rows.take(order), lambda at, _: labels[order[at]])  # noqa: B023
        return passage.take(np.argsort(order))

    def learn(self, X: Rows, y: Any) -> Passage:
        """Learn labelled rows that nobody asked for, at no cost in budget. Rows without a label are passed over."""
        rows, given = self._table(X, y)
        pairs = zip(given, rows.unreadable, strict=True)
        read = [None if is_unreadable else read_label(label, self._student.classify) for label, is_unreadable in pairs]
        known = [place for place, label in enumerate(read) if label is not None]
        if not known:
            return Passage.unknown(0)
        labels = np.concatenate([label for label in read if label is not None])
        order = generator(self._seed, "labelled").permutation(len(known))
        self._teach(rows.values[known][order], labels[order])
        self._pending.notice(rows.values[known][order[:1_000]])
        self.gate.warmup -= len(known)
        return Passage.exact(labels, self._student.classify, "given")

    def forecast(self, X: Rows, level: float | None = None) -> Passage:
        """Give the model's values and intervals, without asking or learning."""
        if not self._student.is_trained:
            raise InputError("The stream has too few labels to predict anything yet.")
        rows, parts, level = self._read(X), [], self._level if level is None else level
        require_level(level)
        readable = rows.values[~rows.unreadable] if rows.unreadable.any() else rows.values
        for part in chunks(readable.shape[0], 1_024) if readable.shape[0] else ():
            view = self.assessor.assess(readable[part], level)
            is_failing = self._failures_around(readable[part]) > 0
            outside = self.gate.outside(view.scores, view.ordinary) | is_failing
            parts.append(replace(view.passage, out_of_domain=outside))
        if parts and not rows.unreadable.any():
            return Passage.join(parts)
        passage = Passage.join([*parts, unreadable_passage(int(rows.unreadable.sum()))])
        return passage.take(np.argsort(np.argsort(rows.unreadable, kind="stable")))

    def flush(self) -> None:
        """Teach the model the answers that are waiting for a batch to fill."""
        if self._waiting:
            rows, labels = zip(*self._waiting, strict=True)
            self._waiting = []
            self._teach(join_rows(rows), np.concatenate(labels))

    def passages(
        self, encoded: Encoded, teacher: Teacher, askable: Mask | None = None, to_come: int | None = 0
    ) -> Iterator[Passage]:
        """Yield readable rows' results as they are settled. ``to_come`` counts the rows after these, if known."""
        rows, start, count = encoded.values, 0, len(encoded)
        askable = np.ones(count, dtype=bool) if askable is None else askable
        while start < count:
            # Scores past the next update of the model are wasted.
            gap = max(self.seen // (self.asked + 1), self.seen - self.gate.last_asked) + 1
            first, part = start, slice(start, start + min(gap * (self._batch - len(self._waiting)), _MOST_ROWS))
            view, updates = self.assessor.assess(rows[part], self._level), self._updates
            is_open, failures = self._openings(rows[part])
            is_open &= askable[part]
            while start - first < len(is_open) and self._updates == updates:
                is_scored, left = self._is_past_warmup(), None if to_come is None else to_come + count - start
                passage, asks = self._decide(view, start - first, is_open, failures, left)
                start += len(passage)
                if asks:
                    labels = read_label(teacher(start - 1, encoded.given(start - 1)), self._student.classify)
                    if labels is not None:
                        self._learn(rows[start - 1 : start], labels, encoded.given(start - 1))
                        self._score(passage if is_scored else None, labels)
                    else:
                        self.failed_regions.add_failed(rows[start - 1 : start])
                        self._updates += 1
                    passage = passage.ending_in(labels, self._student.classify)
                yield passage

    def _run(self, rows: Encoded, teacher: Teacher, to_come: int | None = 0) -> list[Passage]:
        parts: list[Passage] = []
        for part, is_unreadable in stretches(rows.unreadable):
            if is_unreadable:
                parts.append(unreadable_passage(part.stop - part.start))
            else:
                later = None if to_come is None else to_come + len(rows) - part.stop
                parts += self.passages(rows.take(part), lambda at, row: teacher(part.start + at, row), to_come=later)  # noqa: B023
        return parts

    def _is_past_warmup(self) -> bool:
        return self.gate.asked >= self.gate.warmup and self._student.is_trained

    def _failures_around(self, rows: Rows) -> Positions:
        # Stated bounds are the paper's rule, which is followed to the letter.
        is_literal = self.gate.limits.bounds is not None
        return np.zeros(rows.shape[0], dtype=np.intp) if is_literal else self.failed_regions.failures_around(rows)

    def _openings(self, rows: Rows) -> tuple[Mask, Positions]:
        """Return which of the next rows may be asked about, and how many failures lie around each."""
        failures = self._failures_around(rows)
        return ~self._pending.holds(rows) & self.gate.admits(failures), failures

    def _decide(
        self, view: Assessment, start: int, askable: Mask, failures: Positions, to_come: int | None
    ) -> tuple[Passage, bool]:
        """Return the rows from ``start`` up to the first question, and whether there is one."""
        part = slice(start, start + self.gate.horizon)
        scores, reach = (None if values is None else values[part] for values in (view.scores, view.reach))
        asks, outside = self.gate.decide(scores, view.ordinary, reach, askable[part], to_come)
        outside = outside | (failures[part][: len(outside)] > 0)
        self.tally.out_of_domain += int(np.count_nonzero(outside))
        return replace(view.passage.take(slice(start, start + len(outside))), out_of_domain=outside), asks

    def _score(self, expected: object, labels: Values) -> None:
        if isinstance(expected, Passage):
            value, tolerance = expected.value[-1], self.gate.limits.tolerance
            if self._student.classify:
                missed = value != labels[0]
            elif tolerance is None:
                missed = (labels[0] < expected.low[-1]) | (labels[0] > expected.high[-1])
            else:
                missed = np.abs(labels[0] - value) > tolerance
            self.tally.scored += 1
            self.tally.missed += bool(np.any(missed))

    def _learn(self, row: Rows, labels: Values, given: Any) -> None:
        if self.answers and _form(self.answers[0][1]) != _form(labels[0]):
            raise InputError(f"The label {labels.tolist()[0]!r} is not like the first, {self.answers[0][1]!r}.")
        self.answers.append((given, labels.tolist()[0]))
        self._waiting.append((row.copy(), labels))
        if len(self._waiting) >= self._batch or not self._student.is_trained:
            self.flush()

    def _teach(self, rows: Rows, labels: Values) -> None:
        self.assessor.teach(rows, labels)
        self.failed_regions.add_labelled(rows)
        self._updates += 1
        if self._reader.names and self._student.has_filter and not self._reader.featurizer:
            self.model.feature_names_in_ = np.array(self._reader.names, dtype=object)

    def _read(self, X: Rows) -> Encoded:
        return X if isinstance(X, Encoded) else self._reader.many(X)

    def _table(self, X: Rows, y: Any) -> tuple[Encoded, Values]:
        rows, labels = self._read(X), as_values(y)
        if len(rows) != len(labels):
            raise InputError(f"X has {len(rows):,} rows and y has {len(labels):,}.")
        return rows, labels


def _form(label: Any) -> object:
    return np.shape(label), isinstance(label, str)
