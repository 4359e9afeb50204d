"""A campaign as a page."""

import numpy as np

from askwise.campaign.progress import status_of
from askwise.campaign.record import Record
from askwise.campaign.rounds import round_seed, round_table
from askwise.explain.insight import explain
from askwise.model import fit_model
from askwise.report.batch import add_batch, add_insight
from askwise.report.page import Page
from askwise.report.status import status_page
from askwise.surrogates.surrogate import Surrogate


def campaign_page(record: Record, surrogate: Surrogate, name: str) -> Page:
    page, problem = status_page(status_of(record), name, record.columns), record.problem
    asks = [ask for ask in record.rounds[len(record.rounds)].asks if "gain" in ask.details] if record.rounds else []
    rows, gain = np.array([ask.row for ask in asks], dtype=np.intp) - 1, np.array([ask.details["gain"] for ask in asks])
    model, points = fit_model(problem, surrogate, round_seed(record))
    insight = explain(model.fitted, points[~problem.labelled & ~points.unreadable], points[rows], [])
    if asks:
        add_batch(
            page,
            f"Round {len(record.rounds)}",
            round_table(record, asks),
            [ask.details["why"] for ask in asks],
            record.columns,
        )
    add_insight(page, insight, gain, problem, record.columns)
    return page
