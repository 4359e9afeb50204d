"""Where a campaign stands, and how that is shown."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import polars as pl

from askwise.core.version import JSON_VERSION
from askwise.data.columns import Column
from askwise.io.headers import OWN_PREFIX
from askwise.report.page import Displayed, Page, Picture
from askwise.report.sentences import amount, harmless


@dataclass(frozen=True, eq=False)
class Status(Displayed):
    """Where a campaign stands."""

    target: str  # by which the rounds are judged
    measure: str
    aim: str | None  # what it seeks, in words; None if it only learns
    counts: dict[str, int]  # of rows: measured, pending, failed, skipped and candidates
    rounds: pl.DataFrame = field(repr=False)
    best: pl.DataFrame = field(repr=False)
    hits: int
    go_on: bool
    advice: str

    def _page(self) -> Page:
        return status_page(self)


def status_lines(status: Status) -> list[str]:
    lines = ["Rows: " + ", ".join(f"{count:,} {state}" for state, count in status.counts.items() if count) + "."]
    errors = [amount(error, status.measure) for error in status.rounds["error"].drop_nulls()]
    if status.aim:
        best = (
            f" The best so far is {status.best[status.target][0]}."
            if status.best.height and status.measure == "RMSE"
            else ""
        )
        return [*lines, f"Seeking {status.aim}: {status.hits:,} hits.{best}"]
    if errors:
        lines.append(f"The {status.measure} for {status.target} on each round's picks: {', '.join(errors[-12:])}.")
    estimates = status.rounds["estimated_error"].drop_nulls()[-1:]
    return lines + [
        f"Over all candidates it was last estimated at {amount(value, status.measure)}." for value in estimates
    ]


def status_text(status: Status, advises: bool = True) -> str:
    """Return the whole status for a terminal, in which no cell can act as a control code."""
    rounds = status.rounds.with_columns(pl.col(pl.Float64).round_sig_figs(4)).tail(20)
    parts = [*status_lines(status), *[status.advice] * advises]
    for title, table in ("Rounds:", rounds), ("The best rows so far:", status.best):
        names = [values.name for values in table if values.count() and not values.dtype.is_nested()]
        names = names if len(names) <= 9 else list(dict.fromkeys([*names[:5], status.target, names[-1]]))
        columns = [[name, *(cell[:40] for cell in table[name].cast(pl.String).fill_null(""))] for name in names]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
        parts += ["", title, *("  ".join(line).rstrip() for line in zip(*padded, strict=True))] * bool(names)
    return "".join(harmless(part) + "\n" for part in parts)


def status_json(status: Status) -> str:
    facts = {own.name: getattr(status, own.name) for own in fields(status)}
    tables = {name: json.loads(own.write_json()) for name, own in facts.items() if isinstance(own, pl.DataFrame)}
    return json.dumps({"version": JSON_VERSION, **facts, **tables}) + "\n"


def status_page(status: Status, name: str = "Campaign", columns: Sequence[Column] = ()) -> Page:
    from askwise.report import pictures

    page = Page(name, [status.advice, *status_lines(status)])
    if status.aim and status.rounds.height:
        page.pictures["hits"] = Picture(
            "Hits in each round", f"The campaign seeks {status.aim}.", pictures.round_hits(status.rounds)
        )
    if status.rounds["error"].count():
        caption = "Picked rows were predicted before their answers came. They are harder than the rest."
        page.pictures["learning_curve"] = Picture(
            "Error in each round", caption, pictures.round_errors(status.rounds, status.measure)
        )
    if status.best.height:
        page.add_table("The best rows so far", "", status.best, columns)
    if status.rounds.height:
        rounds = status.rounds.with_columns(pl.col(pl.Float64).round_sig_figs(3)).rename(lambda name: OWN_PREFIX + name)
        page.add_table("Rounds", "Covered is the share of answers within their 90% intervals.", rounds)
    return page
