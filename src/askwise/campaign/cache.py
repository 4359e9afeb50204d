"""Keeping up with a campaign file, which other threads and processes also write, by reading only what is new."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from askwise.campaign.history import History
from askwise.campaign.ledger import Ledger, damaged_if, transaction
from askwise.campaign.settings import Settings
from askwise.campaign.state import State, Table


class Cache:
    """States never change, and the kept one is checked against the file at each use, so readers need no lock.

    ``history`` and ``state`` answer from the transaction that they are given, or else from one of their own.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._kept: State | None = None  # its table may be behind its history
        self._writing = threading.Lock()  # threads queue here, where SQLite would make them poll

    @contextmanager
    def writing(self) -> Iterator[Ledger]:
        with self._writing, transaction(self.path, writes=True) as ledger:
            yield ledger

    def history(self, ledger: Ledger | None = None) -> History:
        return self._read(ledger, with_table=False).history

    def state(self, ledger: Ledger | None = None) -> State:
        """Return the very same object for as long as nothing has changed."""
        return self._read(ledger, with_table=True)

    def _read(self, ledger: Ledger | None, with_table: bool) -> State:
        if ledger is None:
            with transaction(self.path, checks=self._kept is None) as own:
                return self._read(own, with_table)
        state, mark = self._kept, ledger.mark()
        if state is None or state.history.mark != mark:
            with damaged_if(LookupError, TypeError, ValueError):
                settings = Settings.from_stored(mark.settings)
                if state is None or not ledger.continues(state.history.mark):
                    state = State(History(settings), Table(settings.reading.id))
                state = State(state.history.after(ledger.entries(state.history.mark), settings, mark), state.table)
        if with_table and len(parts := state.table.parts) < len(mark.parts):
            state = State(state.history, replace(state.table, parts=(*parts, *ledger.parts(len(parts)))))
        if not ledger.has_written:  # or it may yet be rolled back
            self._kept = state
        return state
