"""A table's way through a stream, with a teacher that may fail and a state that survives a kill."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from askwise.core.errors import InputError
from askwise.core.executor import chunks
from askwise.core.progress import notify
from askwise.core.results import Passage
from askwise.core.types import Floats, Mask, Values
from askwise.data.duplicates import lasting_hashes
from askwise.io.headers import without_own
from askwise.stream.answer_source import AnswerSource
from askwise.stream.layout import Layout
from askwise.stream.recipe import make_stream
from askwise.stream.repeats import Repeats
from askwise.stream.rows import Encoded, stretches, unreadable_passage
from askwise.stream.snapshot import SavedRows, StreamProgress, StreamSnapshot
from askwise.stream.state import Answer, State
from askwise.stream.stream import Stream
from askwise.teacher.command import Command
from askwise.teacher.messages import TeacherError
from askwise.teacher.runner import Runner

BLOCK_ROWS = 2_048
_SAVE_SECONDS = 10
_SAVE_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of the input, from ``start`` on."""

    start: int
    typed: pl.DataFrame
    answers: AnswerSource | None  # only for a teacher
    rows: Floats
    unreadable: Mask
    labels: Values
    hashes: Values

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> "Block":
        by_row = self.rows[part], self.unreadable[part], self.labels[part], self.hashes[part]
        return Block(self.start + part.start, self.typed[part], self.answers, *by_row)


@dataclass
class TableRun:
    """An input that resumes the last run gets its results and answers back. Any other rows go through the stream.

    The stream is made once the task is known. Without a teacher, the target column answers.
    """

    layout: Layout
    stream: Stream | None
    recipe: dict[str, Any]
    state: State
    teacher: Runner | None
    source: Path  # the table
    resumed_rows: int = 0
    unlearned: list[Answer] = field(default_factory=list)
    _stand_in: Stream | None = None  # holds to the limits until the task is known

    def __post_init__(self) -> None:
        self.unlearned = self.state.unlearned()

    @property
    def calls(self) -> int:
        return self.teacher.calls if self.teacher else 0

    @property
    def logarithmic_targets(self) -> list[str]:
        places = self.stream.assessor.student.scales.logarithmic if self.stream else []
        return [self.layout.targets[place] for place in places]

    def warm_up(self, table: pl.DataFrame, source: Path) -> None:
        """Learn a labelled table, unless a run with this state already has."""
        plain = self.layout.plain(table, source)
        rows, unreadable = self.layout.encode(plain)
        rows, labels = rows[~unreadable], self.layout.labels(plain, self.recipe.get("task"))[~unreadable]
        if all(label is None for label in labels):
            raise InputError(f"The labelled table has no value of {', '.join(self.layout.targets)}.")
        if (mark := str(lasting_hashes(rows, labels).sum())) not in self.recipe.setdefault("labelled", []):
            self._stream().learn(rows, labels.tolist())
            self.recipe["labelled"].append(mark)

    def run(self, frames: Iterable[pl.DataFrame], total: int | None) -> Iterator[tuple[pl.DataFrame, Passage]]:
        """Yield the rows as they were typed, beside their results, and no rows at the end of each block."""
        self._save({})
        try:
            yield from self._run(frames, total, Repeats(self.state))
        except TeacherError:
            self.state.allow_mending()
            raise

    def _run(
        self, frames: Iterable[pl.DataFrame], total: int | None, repeats: Repeats
    ) -> Iterator[tuple[pl.DataFrame, Passage]]:
        self._meet_teacher(repeats)
        unsaved: dict[int, SavedRows] = {}
        due = time.monotonic() + _SAVE_SECONDS
        for block in self._blocks(frames, total is not None, repeats):
            for saved in repeats.of(block.hashes):
                self.resumed_rows += len(saved)
                yield block.typed[: len(saved)], saved
                block = block[slice(len(saved), len(block))]
            done, parts, to_come = 0, [], None if total is None else total - block.start - len(block)
            for passage in self._passages(block, to_come) if len(block) else ():
                yield block.typed[done : done + len(passage)], passage
                done += len(passage)
                parts.append(passage)
                if self.teacher:
                    self.teacher.interruption.raise_if_come()
            yield block.typed[:0], Passage.unknown(0)
            if self.state.path is not None and parts:
                unsaved[block.start] = SavedRows(block.hashes, Passage.join(parts))
                if (began := time.monotonic()) > due and self._settle_failures():
                    self._save(unsaved)
                    unsaved, due = {}, began + max(_SAVE_SECONDS, (time.monotonic() - began) / _SAVE_SHARE)
        if self.teacher:
            self.teacher.finish()
        self.learn_leftovers()
        self._save(unsaved)

    def _settle_failures(self) -> bool:
        """Return whether the rows so far can be saved. A failure that may yet prove to be the teacher's cannot."""
        if self.teacher and self.stream and self.stream.gate.is_spent:
            self.teacher.finish()
        return self.stream is not None and not (self.teacher and self.teacher.watch.unsettled)

    def _meet_teacher(self, repeats: Repeats) -> None:
        command = self.teacher and self.teacher.teacher
        if isinstance(command, Command) and self.state.replace_teacher(*command.digests()):
            notify(
                "The teacher, or its code, is not the one that this state had. The model goes on from what it has "
                "learned, but every question is put afresh."
            )
            self._start_new_run(0, repeats)
            if self.stream:
                self.stream.failed_regions.forget_failures()
        elif self.unlearned:
            current = {answer.number for answer in self.state.answers_between(self.unlearned[0].position, None)}
            if self.unlearned[0].number not in current:
                self._learn([answer for answer in self.unlearned if answer.number not in current])

    def _start_new_run(self, start: int, repeats: Repeats) -> None:
        self.learn_leftovers()
        self.state.retire_answers(start)
        repeats.end()

    def _save(self, results: dict[int, SavedRows]) -> None:
        if self.state.path is not None:
            progress = None if self.stream is None else StreamProgress.of(self.stream)
            self.state.save(StreamSnapshot(self.recipe, self.layout, progress), results, self.unlearned)

    def _blocks(self, frames: Iterable[pl.DataFrame], is_whole: bool, repeats: Repeats) -> Iterator[Block]:
        start = 0
        for frame in map(without_own, frames):
            plain = self.layout.plain(frame, self.source)
            if not repeats.has_same_questions(plain, start, is_whole, self.layout):
                self._start_new_run(start, repeats)
            task, teacher = self.recipe.get("task"), self.teacher
            answers = AnswerSource(teacher, self.state, self.layout, task, plain, start) if teacher else None
            labels = self.layout.labels(plain, task)
            for part in chunks(frame.height, BLOCK_ROWS):
                rows, unreadable = self.layout.encode(plain[part], start + part.start)
                hashes = lasting_hashes(rows, labels[part])
                yield Block(start + part.start, frame[part], answers, rows, unreadable, labels[part], hashes)
            start += frame.height

    def _passages(self, block: Block, to_come: int | None) -> Iterator[Passage]:
        for part, is_unreadable in stretches(block.unreadable):
            if is_unreadable:
                yield unreadable_passage(part.stop - part.start)
            else:
                yield from self._readable(block[part], None if to_come is None else to_come + len(block) - part.stop)

    def _readable(self, block: Block, to_come: int | None) -> Iterator[Passage]:
        has_label: Mask = np.not_equal(block.labels, None)  # type: ignore[call-overload]
        if self.teacher is None:
            if self.layout.task is None:
                raise InputError(f"The first rows have no value of {self.layout.targets[0]!r}. Name a --teacher.")
            rows = Encoded.of_numbers(block.rows)
            yield from self._stream().passages(rows, lambda place, _: block.labels[place], has_label, to_come)
            return
        for part, is_given in stretches(has_label):
            if is_given:
                yield self._stream().learn(block.rows[part], block.labels[part].tolist())
            else:
                yield from self._taught(block[part], None if to_come is None else to_come + len(block) - part.stop)

    def _taught(self, block: Block, to_come: int | None) -> Iterator[Passage]:
        if self.layout.task is None and "task" in self.recipe:
            self._settle_task(None)
        # The first label says whether these are numbers or classes. It is kept, and so costs nothing again.
        while self.layout.task is None and len(block):
            passage = self._until_first_label(block, to_come)
            if len(passage):
                yield passage
            block = block[slice(len(passage), len(block))]
        if len(block):
            rows = Encoded.of_numbers(block.rows)
            yield from self._stream().passages(
                rows, lambda place, _: self._as_label(self._answer(block, place)), to_come=to_come
            )

    def _until_first_label(self, block: Block, to_come: int | None) -> Passage:
        """Pass rows up to the next question. If that is answered, its row is left for the stream."""
        self._stand_in = self._stand_in or make_stream(self.recipe, "regression")
        gate, left = self._stand_in.gate, None if to_come is None else to_come + len(block)
        asks, passed = gate.decide(None, np.inf, None, np.ones(min(len(block), gate.horizon), dtype=bool), left)
        last = len(passed) - 1
        if not asks:
            return Passage.unknown(len(passed))
        if (label := self._answer(block, last)) is None:
            self._stand_in.failed_regions.add_failed(block.rows[last : last + 1])
            return Passage.unknown(len(passed)).ending_in(None, False)
        self._settle_task(label)
        gate.seen, gate.asked = gate.seen - 1, gate.asked - 1
        return Passage.unknown(last)

    def _settle_task(self, label: Any) -> None:
        # JSON tells 2.0 from 2, and a float is taken for a measurement.
        task = self.recipe.get("task") or ("regression" if isinstance(label, float | list) else None)
        self.layout.settle_task(task, [label])

    def _as_label(self, label: Any) -> Any:
        return self.layout.spelled([label])[0] if label is not None and self.layout.task == "classification" else label

    def _answer(self, block: Block, place: int) -> Any:
        assert block.answers is not None
        position = block.start + place
        self.unlearned = [answer for answer in self.unlearned if answer.position != position]
        return block.answers.label(position, block.rows[place])

    def _stream(self) -> Stream:
        if self.stream is None:
            self.stream = make_stream(self.recipe, self.layout.task, self.layout.columns)
            if self._stand_in:
                gate, early = self.stream.gate, self._stand_in.gate
                self.stream.failed_regions = self._stand_in.failed_regions
                gate.seen, gate.asked, gate.warmup = early.seen, early.asked, gate.warmup + early.asked
        return self.stream

    def learn_leftovers(self) -> None:
        """Learn the answers of a killed run whose rows have not come again."""
        self._learn(self.unlearned)

    def _learn(self, answers: list[Answer]) -> None:
        labelled = [answer for answer in answers if answer.label is not None]
        if labelled and self.layout.task is None:
            self._settle_task(labelled[0].label)
        if answers and self.layout.task:
            stream, rows = self._stream(), np.array([answer.row for answer in answers])
            stream.learn(rows, [self._as_label(answer.label) for answer in answers])
            # The rows that passed between them earned their budget.
            stream.gate.seen += max(int(np.ptp([answer.position for answer in answers])) + 1, len(rows))
            stream.gate.asked += len(rows)
            for answer in answers:
                if answer.label is None:
                    stream.failed_regions.add_failed(answer.row[None])
        learned = set(answers)
        self.unlearned = [answer for answer in self.unlearned if answer not in learned]
