"""``askwise pick``, ``fit``, ``simulate`` and ``audit``."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from askwise.auditing.audit import audit_problem
from askwise.cli.console import say
from askwise.cli.job import Job, model_lines
from askwise.core.options import BatchRequest
from askwise.io.writing import check_destination
from askwise.model import fit_model
from askwise.model_file import check_model_destination, save_model
from askwise.pipeline import fit_and_pick
from askwise.report.audit import audit_lines, audit_table
from askwise.report.batch import batch_lines, batch_page, batch_table
from askwise.report.curves import picture_format, save_figure
from askwise.report.sentences import error_line
from askwise.report.simulation import simulation_lines, simulation_page, simulation_table


def pick(job: Job, request: BatchRequest) -> None:
    with job.running():
        problem, surrogate = job.read(request)
        model, _, batch = fit_and_pick(problem, surrogate, job.modelling.seed, request)
        outlooks = [
            {**asdict(outlook), "expected_error": outlook.expected_error(len(batch)), "stop": outlook.stop}
            for outlook in batch.outlooks
        ]
        facts = {"rows": batch.rows.tolist(), "method": batch.method, "outlooks": outlooks, "spent": batch.spent}
        table = batch_table(problem, batch)
        job.deliver(table, problem, batch.notes, [*model_lines(model), *batch_lines(batch)], facts)
        job.report(lambda: batch_page(batch, table, problem, problem.columns), problem)


def fit(job: Job, output: Path) -> None:
    with job.running():
        check_model_destination(output)
        problem, surrogate = job.read()
        model, points = fit_model(problem, surrogate, job.modelling.seed)
        save_model(model, errors := model.errors(model.sample(points[~problem.labelled])), output)
        if job.outputs.json:
            job.print_json(problem, model.all_notes, {"errors": list(map(asdict, errors)), "output": str(output)})
        say(*model.all_notes, *model_lines(model), *map(error_line, errors), f"Saved the model in {output}.")


def simulate(
    job: Job, methods: list[str], n: int | None, start: int | None, rounds: int, seeds: int, plot: Path | None
) -> None:
    from askwise.simulation.simulate import simulate_problem

    with job.running():
        if plot:
            picture_format(plot)
            check_destination(plot, [], table=False)
        problem, surrogate = job.read()
        simulation = simulate_problem(problem, surrogate, methods, n, start, rounds, seeds, job.modelling.seed)
        lines = simulation_lines(simulation)
        if plot:
            save_figure(simulation.figure(), plot)
            lines.append(f"Drew the learning curves in {plot}.")
        savings = {
            method: {name: value if np.isfinite(value) else None for name, value in asdict(saving).items()}
            for method, saving in simulation.savings.items()
        }
        facts = {"savings": savings, "learned": simulation.learned, "baseline": simulation.baseline}
        job.deliver(simulation_table(simulation), problem, simulation.notes, lines, facts)
        job.report(lambda: simulation_page(simulation), problem)


def audit(job: Job) -> None:
    with job.running():
        problem, surrogate = job.read()
        audit = audit_problem(problem, surrogate, job.modelling.seed)
        facts = {"rows": audit.rows.tolist(), "suspects": audit.suspects}
        job.deliver(audit_table(problem, audit), problem, audit.notes, audit_lines(audit), facts)
