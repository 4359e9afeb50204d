"""A campaign as a page."""

import numpy as np

from askwise.campaign.progress import status_of
from askwise.campaign.rounds import round_seed
from askwise.campaign.state import State
from askwise.campaign.tables import round_table
from askwise.explain.insight import explain
from askwise.model import fit_model
from askwise.report.batch import add_batch, add_insight
from askwise.report.page import Page
from askwise.report.status import status_page
from askwise.surrogates.surrogate import Surrogate


def campaign_page(state: State, surrogate: Surrogate, name: str) -> Page:
    problem, rounds = state.problem, state.history.rounds
    page = status_page(status_of(state), name, problem.columns)
    asks = [ask for ask in rounds[len(rounds)].asks if not ask.control] if rounds else []
    rows, gain = np.array([ask.row for ask in asks], dtype=np.intp) - 1, np.array([ask.gain for ask in asks])
    model, points = fit_model(problem, surrogate, round_seed(state.history))
    insight = explain(model.fitted, points[~problem.labelled & ~points.unreadable], points[rows], [])
    if asks:
        reasons = [ask.why or "" for ask in asks]
        add_batch(page, f"Round {len(rounds)}", round_table(state, asks), reasons, problem.columns)
    add_insight(page, insight, gain, problem, problem.columns)
    return page
