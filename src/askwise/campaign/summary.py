"""A campaign as a page."""

from typing import Any

import numpy as np

from askwise.campaign.progress import status_of
from askwise.campaign.record import Record
from askwise.campaign.rounds import fit_learner, round_table
from askwise.features.pool import Chunk
from askwise.learner.insight import explain
from askwise.report import pages
from askwise.report.page import Page


def campaign_page(record: Record, model: Any, name: str) -> Page:
    page, study = pages.status_page(status_of(record), name, record.columns), record.study
    asks = [ask for ask in record.rounds[len(record.rounds)].asks if "gain" in ask.details] if record.rounds else []
    rows, gain = np.array([ask.row for ask in asks], dtype=np.intp) - 1, np.array([ask.details["gain"] for ask in asks])
    learner = fit_learner(record, model)
    candidates = np.flatnonzero(~study.examples.labelled & ~learner.pool.unreadable)
    insight = explain(learner, Chunk(learner.pool, candidates), Chunk(learner.pool, rows), [])
    if asks:
        pages.add_batch(
            page,
            f"Round {len(record.rounds)}",
            round_table(record, asks),
            [ask.details["why"] for ask in asks],
            record.columns,
        )
    pages.add_insight(page, insight, gain, study, record.columns)
    return page
