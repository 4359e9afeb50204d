"""A table's way through a stream, with a teacher that may fail and a state that survives a kill."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from askwise.core.errors import InputError
from askwise.core.executor import chunks
from askwise.core.results import Passage
from askwise.core.types import Floats, Mask, Values
from askwise.data.duplicates import lasting_hashes
from askwise.io.headers import without_own
from askwise.stream.layout import Layout
from askwise.stream.recipe import make_stream
from askwise.stream.rows import Encoded, stretches, unreadable_passage
from askwise.stream.snapshot import SavedRows, StreamProgress, StreamSnapshot
from askwise.stream.state import Answer, State, fingerprint
from askwise.stream.stream import Stream
from askwise.teacher.messages import question_of, questions_for
from askwise.teacher.runner import Runner

BLOCK_ROWS = 2_048
_SAVE_SECONDS = 10
_SAVE_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of the input, from ``start`` on."""

    start: int
    typed: pl.DataFrame
    questions: pl.DataFrame | None  # only for a teacher
    rows: Floats
    unreadable: Mask
    labels: Values
    hashes: Values

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> "Block":
        questions = None if self.questions is None else self.questions[part]
        by_row = self.rows[part], self.unreadable[part], self.labels[part], self.hashes[part]
        return Block(self.start + part.start, self.typed[part], questions, *by_row)

    def question(self, place: int) -> dict[str, Any]:
        assert self.questions is not None
        return question_of(self.questions, place)


@dataclass
class TableRun:
    """Rows that repeat the start of the last input get their saved results, and the rest go through the stream.

    The stream is made once the task is known. Without a teacher, the target column answers.
    """

    layout: Layout
    stream: Stream | None
    recipe: dict[str, Any]
    state: State
    teacher: Runner | None
    calls: int = 0
    resumed_rows: int = 0
    unlearned: list[Answer] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.unlearned = self.state.unlearned()

    @property
    def logarithmic_targets(self) -> list[str]:
        places = self.stream.assessor.student.scales.logarithmic if self.stream else []
        return [self.layout.targets[place] for place in places]

    def warm_up(self, table: pl.DataFrame) -> None:
        """Learn a labelled table, unless a run with this state already has."""
        plain = self.layout.plain(table)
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
        unsaved: dict[int, SavedRows] = {}
        repeats, due = _Repeats(self.state), time.monotonic() + _SAVE_SECONDS
        for block in self._blocks(frames):
            for saved in repeats.of(block):
                self.resumed_rows += len(saved)
                yield block.typed[: len(saved)], saved
                block = block[slice(len(saved), len(block))]
            unsaved |= repeats.cut_short()
            done, parts, to_come = 0, [], None if total is None else total - block.start - len(block)
            for passage in self._passages(block, to_come) if len(block) else ():
                yield block.typed[done : done + len(passage)], passage
                done += len(passage)
                parts.append(passage)
            yield block.typed[:0], Passage.unknown(0)
            if self.state.path is not None and parts:
                unsaved[block.start] = SavedRows(block.hashes, Passage.join(parts))
                if (began := time.monotonic()) > due:
                    self._save(unsaved)
                    unsaved, due = {}, began + max(_SAVE_SECONDS, (time.monotonic() - began) / _SAVE_SHARE)
        if self.unlearned:
            self.learn_leftovers()
        self._save(unsaved)

    def _save(self, results: dict[int, SavedRows]) -> None:
        if self.state.path is not None:
            progress = None if self.stream is None else StreamProgress.of(self.stream)
            self.state.save(StreamSnapshot(self.recipe, self.layout, progress), results, self.unlearned)

    def _blocks(self, frames: Iterable[pl.DataFrame]) -> Iterator[Block]:
        start = 0
        for frame in map(without_own, frames):
            plain = self.layout.plain(frame)
            labels = self.layout.labels(plain, self.recipe.get("task"))
            for part in chunks(frame.height, BLOCK_ROWS):
                rows, unreadable = self.layout.encode(plain[part], start + part.start)
                questions = (
                    questions_for(plain[part], self.layout.columns, self.layout.targets) if self.teacher else None
                )
                hashes = lasting_hashes(rows, labels[part])
                yield Block(start + part.start, frame[part], questions, rows, unreadable, labels[part], hashes)
            start += frame.height

    def _passages(self, block: Block, to_come: int | None) -> Iterator[Passage]:
        if self.teacher and any(
            fingerprint(block.question(answer.position - block.start)) != answer.fingerprint
            for answer in self.unlearned
            if 0 <= answer.position - block.start < len(block)
        ):
            self.learn_leftovers()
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
        while self.layout.task is None and len(block):
            # The first answer says whether these are numbers or classes. It is kept, and so costs nothing again.
            label = None if "task" in self.recipe else self._answer(block, 0)
            if "task" in self.recipe or label is not None:
                self._settle_task(label)
            else:
                yield Passage.unknown(1).ending_in(None, False)
                block = block[slice(1, len(block))]
        if len(block):
            rows = Encoded.of_numbers(block.rows)
            yield from self._stream().passages(rows, lambda place, _: self._label(block, place), to_come=to_come)

    def _settle_task(self, label: Any) -> None:
        # JSON tells 2.0 from 2, and a float is taken for a measurement.
        task = self.recipe.get("task") or ("regression" if isinstance(label, float | list) else None)
        self.layout.settle_task(task, [label])

    def _label(self, block: Block, place: int) -> Any:
        label = self._answer(block, place)
        if self.unlearned:
            key = fingerprint(block.question(place))
            self.unlearned = [answer for answer in self.unlearned if answer.fingerprint != key]
        return self._as_label(label)

    def _as_label(self, label: Any) -> Any:
        return self.layout.spelled([label])[0] if label is not None and self.layout.task == "classification" else label

    def _answer(self, block: Block, place: int) -> Any:
        assert self.teacher is not None
        question, position = block.question(place), block.start + place
        if (label := self.state.label_of(key := fingerprint(question))) is not None:
            return label
        self.calls += 1
        label = self.teacher.ask(
            position + 1, question, self.layout.targets, self.layout.task or self.recipe.get("task")
        )
        if label is not None:
            self.state.record(Answer(key, label, block.rows[place], position), question)
        return label

    def _stream(self) -> Stream:
        self.stream = self.stream or make_stream(self.recipe, self.layout.task, self.layout.columns)
        return self.stream

    def learn_leftovers(self) -> Stream:
        """Learn the answers of a killed run whose rows have not come again."""
        if self.unlearned and self.layout.task is None:
            self._settle_task(self.unlearned[0].label)
        if self.unlearned:
            rows = np.array([answer.row for answer in self.unlearned])
            self._stream().learn(rows, [self._as_label(answer.label) for answer in self.unlearned])
            self._stream().gate.asked += len(rows)
            self.unlearned = []
        return self._stream()


class _Repeats:
    """Follows the saved results for as long as the input repeats their rows."""

    def __init__(self, state: State) -> None:
        self._state, self._start, self._used, self._has_parted = state, 0, 0, False
        self._saved = state.results(0)

    def of(self, block: Block) -> Iterator[Passage]:
        done = 0
        while self._saved and not self._has_parted and done < len(block):
            hashes, passage = self._saved.hashes, self._saved.passage
            count = min(len(hashes) - self._used, len(block) - done)
            same = int(np.cumprod(hashes[self._used : self._used + count] == block.hashes[done : done + count]).sum())
            if same:
                yield passage.take(slice(self._used, self._used + same))
            self._used, done, self._has_parted = self._used + same, done + same, same < count
            if self._used == len(hashes):
                self._start, self._used = self._start + self._used, 0
                self._saved = self._state.results(self._start)

    def cut_short(self) -> dict[int, SavedRows]:
        """Once the input has parted from the saved rows, return those of the last part that still hold."""
        if not (self._saved and self._has_parted):
            return {}
        hashes, passage, self._saved = self._saved.hashes, self._saved.passage, None
        return {self._start: SavedRows(hashes[: self._used], passage.take(slice(self._used)))} if self._used else {}
