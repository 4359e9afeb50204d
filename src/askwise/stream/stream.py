"""``askwise.Stream``: the loop of the paper's five algorithms."""

from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from askwise.core.errors import InputError, require_choice, require_count, require_level
from askwise.core.executor import chunks
from askwise.core.results import Passage
from askwise.core.seeds import generator
from askwise.core.types import Floats, Mask, Rows, Values
from askwise.io.frames import as_values
from askwise.io.rows import join_rows
from askwise.stream.assessor import Assessment, Assessor
from askwise.stream.committee import Committee
from askwise.stream.criteria import default_criterion
from askwise.stream.gate import Bound, Gate, Limits
from askwise.stream.pending import Pending
from askwise.stream.rows import RowReader
from askwise.stream.students import Opinion, Student
from askwise.teacher.messages import read_label

Teacher: TypeAlias = Callable[[int, Any], Any]

DEFAULT_BUDGET = 0.1
_WARMUP = 10
_SHARDS = 4
_MOST_ROWS = 256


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
        out_of_domain: How many rows were beyond the upper bound.
    """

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
    ) -> None:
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
        self._assessor = Assessor(student, criterion, references, committee)
        if warmup is None:
            warmup = 0 if student.is_trained else max(_WARMUP, 2 * len(student.classes))
        require_count("warmup", warmup, least=0)
        budget = DEFAULT_BUDGET if budget is None and tolerance is None and bounds is None else budget
        self.gate = Gate(Limits(budget, tolerance, max_calls, bounds), self._assessor.sign, warmup, seed)
        self._reader, self._pending = RowReader(model), Pending()
        self._batch, self._level, self._seed = batch, level, seed
        self._waiting: list[tuple[Rows, Values]] = []
        self._updates = self._scored = self._missed = self.out_of_domain = 0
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
    def efficiency(self) -> float:
        """The share of rows asked about, after the warm-up, that were predicted wrongly.

        A number is wrong if it is off by more than the tolerance or, without one, lies outside its interval.
        """
        return self._missed / self._scored if self._scored else np.nan

    def ask(self, row: Any) -> bool:
        """Say whether this row's label is wanted. If so, its near-duplicates are not, until ``tell``."""
        rows = self._reader.one(row)
        self._pending.notice(rows)
        is_scored, view = self._is_past_warmup(), self._assessor.assess(rows, self._level)
        self.last, asks = self._judge(view, 0, ~self._pending.holds(rows), None)
        if asks:
            self._pending.add(rows, self.last if is_scored else None)
        return asks

    def tell(self, row: Any, label: Any) -> None:
        """Give a label, at any time and in any order. None or NaN withdraws the question."""
        rows, labels = self._reader.one(row), read_label(label, self._student.classify)
        if labels is not None:
            self._learn(rows, labels)
        was_asked, expected = self._pending.remove(rows)
        if labels is not None:
            self._score(expected, labels)
            self.gate.warmup -= not was_asked

    def run(self, X: Rows | Iterable[Any], teacher: Teacher) -> Passage:
        """Go through a table, or any iterable of rows. ``teacher(position, row)`` returns a label, or None."""
        if not callable(teacher):
            raise InputError("The teacher is a function (position, row) -> label. For labels at hand, use train.")
        if isinstance(X, Sized):
            rows = self._reader.many(X)
            parts = list(self.passages(rows, lambda at, row: teacher(at, X[at] if isinstance(X, list) else row)))
        else:
            parts = [
                passage
                for at, row in enumerate(X)
                for passage in self.passages(self._reader.one(row), lambda *_: teacher(at, row), to_come=None)  # noqa: B023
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
            passage = self.run(rows[order], lambda at, _: labels[order[at]])  # noqa: B023
        return passage.take(np.argsort(order))

    def learn(self, X: Rows, y: Any) -> Passage:
        """Learn labelled rows that nobody asked for, which costs no budget. Rows without a label are passed over."""
        rows, given = self._table(X, y)
        read = [read_label(label, self._student.classify) for label in given]
        known = [place for place, label in enumerate(read) if label is not None]
        if not known:
            return Passage.unknown(0)
        labels = np.concatenate([label for label in read if label is not None])
        order = generator(self._seed, "labelled").permutation(len(known))
        self._teach(rows[known][order], labels[order])
        self._pending.notice(rows[known][order[:1_000]])
        self.gate.warmup -= len(known)
        return Passage.exact(labels, self._student.classify, "given")

    def forecast(self, X: Rows, level: float | None = None) -> Passage:
        """Give the model's values and intervals, without asking or learning."""
        if not self._student.is_trained:
            raise InputError("The stream has too few labels to predict anything yet.")
        rows, parts, level = self._reader.many(X), [], self._level if level is None else level
        require_level(level)
        for part in chunks(rows.shape[0], 1_024):
            view = self._assessor.assess(rows[part], level)
            parts.append(replace(view.passage, out_of_domain=self.gate.outside(view.scores, view.ordinary)))
        return Passage.join(parts)

    def flush(self) -> None:
        """Teach the model the answers that are waiting for a batch to fill."""
        if self._waiting:
            rows, labels = zip(*self._waiting, strict=True)
            self._waiting = []
            self._teach(join_rows(rows), np.concatenate(labels))

    def passages(
        self, rows: Rows, teacher: Teacher, askable: Mask | None = None, to_come: int | None = 0
    ) -> Iterator[Passage]:
        """Yield checked rows' results as they are settled. ``to_come`` counts the rows after these, if known."""
        start, count = 0, rows.shape[0]
        askable = np.ones(count, dtype=bool) if askable is None else askable
        while start < count:
            # Scores past the next update of the model are wasted.
            gap = max(self.seen // (self.asked + 1), self.seen - self.gate.last_asked) + 1
            first, part = start, slice(start, start + min(gap * (self._batch - len(self._waiting)), _MOST_ROWS))
            view, updates = self._assessor.assess(rows[part], self._level), self._updates
            is_open = askable[part] & ~self._pending.holds(rows[part])
            while start - first < len(is_open) and self._updates == updates:
                is_scored, left = self._is_past_warmup(), None if to_come is None else to_come + count - start
                passage, asks = self._judge(view, start - first, is_open, left)
                start += len(passage)
                if asks:
                    labels = read_label(teacher(start - 1, rows[start - 1].copy()), self._student.classify)
                    if labels is not None:
                        self._learn(rows[start - 1 : start], labels)
                        self._score(passage if is_scored else None, labels)
                    passage = passage.ending_in(labels, self._student.classify)
                yield passage

    def _is_past_warmup(self) -> bool:
        return self.gate.asked >= self.gate.warmup and self._student.is_trained

    def _judge(self, view: Assessment, start: int, askable: Mask, to_come: int | None) -> tuple[Passage, bool]:
        """Return the rows from ``start`` up to the first question, and whether there is one."""
        part = slice(start, start + self.gate.horizon)
        scores, reach = (None if values is None else values[part] for values in (view.scores, view.reach))
        asks, outside = self.gate.judge(scores, view.ordinary, reach, askable[part], to_come)
        self.out_of_domain += int(np.count_nonzero(outside))
        return replace(view.passage.take(slice(start, start + len(outside))), out_of_domain=outside), asks

    def _score(self, expected: object, labels: Values) -> None:
        if isinstance(expected, Passage):
            value, tolerance = expected.value[-1], self.gate.limits.tolerance
            if self._student.classify:
                missed = value != labels[0]
            else:
                missed = np.abs(labels[0] - value) > (expected.high[-1] - value if tolerance is None else tolerance)
            self._scored, self._missed = self._scored + 1, self._missed + bool(np.any(missed))

    def _learn(self, row: Rows, labels: Values) -> None:
        if self.answers and _form(self.answers[0][1]) != _form(labels[0]):
            raise InputError(f"The label {labels.tolist()[0]!r} is not like the first, {self.answers[0][1]!r}.")
        self.answers.append((row[0].copy(), labels.tolist()[0]))
        self._waiting.append((row.copy(), labels))
        if len(self._waiting) >= self._batch or not self._student.is_trained:
            self.flush()

    def _teach(self, rows: Rows, labels: Values) -> None:
        self._assessor.teach(rows, labels)
        self._updates += 1
        if self._reader.names and self._student.has_filter:
            self.model.feature_names_in_ = np.array(self._reader.names, dtype=object)

    def _table(self, X: Rows, y: Any) -> tuple[Rows, Values]:
        rows, labels = self._reader.many(X), as_values(y)
        if rows.shape[0] != len(labels):
            raise InputError(f"X has {rows.shape[0]:,} rows and y has {len(labels):,}.")
        return rows, labels


def _form(label: Any) -> object:
    return np.shape(label), isinstance(label, str)
