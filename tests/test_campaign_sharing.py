"""One file through several objects, and one object in several threads."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from samples import recipes
from sklearn.linear_model import Ridge

from askwise import Campaign, InputError
from askwise.campaign.ledger import Ledger

TABLE, TRUTH = recipes(100, 24)


@pytest.fixture
def campaign(cli):
    return Campaign.new("c.db", TABLE, "yield", id="sample", model="gp", goal="max")


def new_row(name):
    return TABLE[30:31].with_columns(sample=pl.lit(name))


def seen(campaign):
    status = campaign.status()
    tables = (own.rows() for own in (status.rounds, status.best, campaign.export()))
    return status.counts, *tables, campaign.results(corrected=True), campaign.pending(), repr(campaign.rounds())


@pytest.mark.parametrize("seed", range(3))
def test_the_kept_state_equals_a_fresh_replay_and_a_plain_dictionary(campaign, seed):
    rng, both, count = np.random.default_rng(seed), [campaign, Campaign("c.db")], TABLE.height
    held, pending = {row: [TRUTH[row - 1]] for row in range(1, 25)}, set()
    for step in range(40):
        own, action = both[rng.integers(2)], rng.choice(["ask", "tell", "tell", "correct", "release", "add", "refused"])
        row = int(rng.choice([*sorted(pending), *list(held)[-3:], rng.integers(1, count + 1)]))
        value = "failed" if row not in held and rng.random() < 0.3 else f"{step}.25"
        if action == "ask":
            asked = set(own.ask(3, plate=6, goal="learn", method="random")["askwise_row"])
            assert not asked & {*held, *pending}
            pending |= asked
        elif action in ("tell", "correct"):
            own.tell(row, value, correction=action == "correct")
            held[row] = [*held.get(row, []), value] if action == "tell" else [value]
            pending.discard(row)
        elif action == "release" and row in pending:
            pending.remove(row)
            own.release(row)
        elif action == "add":
            own.add(new_row(str(count := count + 1)))
        else:
            with pytest.raises(InputError):
                own.tell(row, None, task="classification")
        if rng.random() < 0.4 or step == 39:
            reader = both[rng.integers(2)]
            assert seen(reader) == seen(Campaign("c.db"))
            results = reader.results()
            assert {at.row: [one.value for one in results if one.row == at.row] for at in results} == held
            assert {ask.row for ask in reader.pending()} == pending
            assert sum(reader.status().counts.values()) == count


@pytest.mark.parametrize("change", ["tell", "add", "nothing", "another campaign"])
def test_a_replaced_file_is_read_afresh(campaign, change):
    shutil.copy("c.db", "copy.db")
    for own, mark in (campaign, "1"), (Campaign("copy.db"), "2"):
        if change == "add":
            own.add(new_row("x" + mark).drop("yield"))
        elif change == "tell" or own is campaign:
            own.tell("050", mark + ".5")
            own.tell("051", 7.5)
    if change == "another campaign":
        Campaign.new("other.db", TABLE.reverse(), "yield").path.replace("copy.db")
    before = seen(campaign)
    shutil.copyfile("copy.db", "c.db")
    assert before != seen(campaign) == seen(Campaign("c.db"))


def test_only_what_is_new_is_read_and_the_table_only_when_it_is_needed(campaign, monkeypatch):
    other, read = Campaign("c.db"), []
    other.status()

    def counted(method):
        return lambda *arguments: (read.extend(found := list(method(*arguments))), found)[1]

    monkeypatch.setattr(Ledger, "parts", counted(Ledger.parts))
    assert len(Campaign("c.db").results()) == 24
    assert not read
    monkeypatch.setattr(Ledger, "entries", counted(Ledger.entries))
    other.tell("050", 1.5)
    other.status()
    assert [entry.event.value for entry in read] == ["1.5"]


def test_threads_lose_nothing_ask_no_row_twice_and_see_only_whole_sheets(campaign):
    done = threading.Event()

    def work(name):
        asked = []
        for turn in range(3):
            batch = campaign.ask(4, goal="learn", method="random")
            assert (campaign.last_batch.rows + 1).tolist() == batch["askwise_row"].to_list()
            campaign.tell(batch[:3].with_columns(pl.lit("1.5").alias("yield")))
            campaign.release(batch["sample"][3], skip=True)
            campaign.add(new_row(f"{name}{turn}"))
            asked += batch["askwise_row"].to_list()
        return asked

    def read():
        while not done.wait(0.01):
            status = campaign.status()
            assert status.counts["measured"] == 24 + status.rounds["answered"].sum()
            assert set(status.rounds["answered"]) <= {0, 3}
            assert campaign.export()["yield"].count() % 3 == 0

    with ThreadPoolExecutor(6) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            asked = [row for own in pool.map(work, "abcd") for row in own]
        finally:
            done.set()
    assert [reader.result() for reader in readers] == [None, None]
    assert len(set(asked)) == 48
    assert campaign.status().counts == {"measured": 60, "pending": 0, "failed": 0, "skipped": 12, "candidates": 28 + 12}
    assert seen(campaign) == seen(Campaign("c.db"))


def test_a_slow_ask_holds_nobody_up_and_gives_up_a_row_that_was_told_meanwhile(campaign):
    fitting, go_on = threading.Event(), threading.Event()

    def train(X, y):
        fitting.set()
        assert go_on.wait(60)
        return Ridge().fit(X, y)

    shutil.copy("c.db", "copy.db")
    first = Campaign("copy.db", lambda X, y: Ridge().fit(X, y)).ask(3)["askwise_row"][0]
    slow = Campaign("c.db", train)
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(slow.ask, 3)
        assert fitting.wait(60)
        slow.tell(first, 1.5)
        assert (slow.status().counts["measured"], asking.done()) == (25, False)
        go_on.set()
    assert first not in asking.result()["askwise_row"]
    assert slow.last_batch is None
    slow.ask(3)
    with suppress(InputError):
        slow.ask(3, plate=5)
    assert slow.last_batch is None
