"""Results in plain words."""

import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import polars as pl

from askwise.core.errors import listed
from askwise.core.results import Audit, Batch, ErrorEstimate, Outlook, Simulation, Status
from askwise.data.columns import Column
from askwise.data.study import Study

_MOST_NAMES = 40
_KINDS = {
    "number": "Numbers",
    "category": "Categories",
    "date": "Dates",
    "smiles": "Molecules (SMILES)",
    "sequence": "Sequences",
    "mutations": "Mutations",
    "text": "Text",
    "image": "Images",
    "embedding": "Embeddings",
}


def amount(value: float, measure: str) -> str:
    """Show an error to three significant digits, without an exponent where people would not write one."""
    if measure == "error rate":
        return f"{value:.1%}" if value >= 0.001 else "under 0.1%"
    if measure == "log RMSE":
        return f"a factor of {np.exp(value):.3g}"
    return f"{float(f'{value:.3g}'):,.0f}" if 100 <= value < 1e12 else f"{value:.3g}"


def study_lines(study: Study) -> list[str]:
    examples = study.examples
    labelled = examples.labelled
    failed = examples.failed & ~labelled
    counts = {"labelled": labelled, "pending": study.pending & ~labelled & ~failed, "failed": failed}
    if not examples.origin:
        counts["already in the table"] = study.excluded & ~np.any(list(counts.values()), axis=0)
    sums = {name: int(rows.sum()) for name, rows in counts.items()}
    sums["candidates"] = len(examples.origin.store if examples.origin else examples) - sum(sums.values())
    lines = ["Rows: " + ", ".join(f"{count:,} {name}" for name, count in sums.items() if count) + "."]
    for target in examples.targets:
        if target.labelled.any():
            classes = f"classes {listed(target.classes, 8)}" if target.task == "classification" else "a number"
            lines.append(f"Target: {target.name} ({classes}).")
    return lines + column_lines(study.columns)


def column_lines(columns: list[Column]) -> list[str]:
    by_kind, unused = defaultdict(list), defaultdict(list)
    for column in columns:
        if column.kind:
            by_kind[column.kind].append(
                column.name
                + column.role.removeprefix(column.kind)
                + (f" (encoder {column.encoder})" if column.encoder else "")
            )
        else:
            unused[column.role].append(column.name)
    # A column with a remark must not be among those that a long list leaves out.
    lines = [f"{_KINDS[kind]}: {listed(_remarks_first(names), _MOST_NAMES)}." for kind, names in by_kind.items()]
    lines += [f"Not used ({role}): {listed(names, _MOST_NAMES)}." for role, names in unused.items()]
    return lines


def _remarks_first(names: list[str]) -> list[str]:
    return sorted(names, key=lambda name: not name.endswith("read as missing)"))


def model_line(name: str, members: dict[str, dict[str, float]]) -> str:
    if len(members) == 1 and len(shares := next(iter(members.values()))) > 1:
        ranked = sorted(shares.items(), key=lambda share: -share[1])
        return "Model: a blend of " + ", ".join(f"{family} {share:.0%}" for family, share in ranked) + "."
    return f"Model: {name}."


def similarity_lines(similarities: dict[str, dict[str, float]]) -> list[str]:
    def ranked(shares: dict[str, float]) -> str:
        return ", ".join(f"{name} {share:.0%}" for name, share in sorted(shares.items(), key=lambda pair: -pair[1]))

    return [
        f"Likeness in {target} goes by: {ranked(shares)}." for target, shares in similarities.items() if len(shares) > 1
    ]


def error_line(error: ErrorEstimate) -> str:
    rows = "on the unlabelled rows" if error.reweighted else "on rows like the labelled ones"
    measure = "error" if error.measure == "log RMSE" else error.measure
    return (
        f"Estimated {measure} for {error.target} {rows}: {amount(error.value, error.measure)}, "
        f"against {amount(error.baseline, error.measure)} with no model."
    )


def outlook_lines(outlook: Outlook, more_labels: int) -> list[str]:
    error = outlook.error
    if not error.informative:
        advice = "Check the labels and the columns before paying for more." if outlook.stop else "It may be too early."
        return [f"No gain: so far the model predicts {error.target} no better than a constant. {advice}"]
    lines = [
        error_line(error),
        f"This batch should bring it to about {amount(outlook.expected_error(more_labels), error.measure)}.",
    ]
    if outlook.stop:
        lines[-1] += " Consider stopping: even twice the labels would lower it by less than 5%."
    elif (needed := outlook.labels_for(0.2)) < 100 * outlook.labels:
        lines[-1] += f" A fifth less error takes roughly {float(f'{needed:.2g}'):,.0f} more labels."
    return lines


def batch_lines(batch: Batch) -> list[str]:
    lines = [f"Method: {batch.method}."]
    lines += [] if batch.spent is None else [f"The {len(batch):,} rows cost {batch.spent:,.10g}."]
    if batch.seeks:
        return lines + [error_line(outlook.error) for outlook in batch.outlooks]
    for outlook in batch.outlooks:
        lines += outlook_lines(outlook, len(batch))
    if batch.gain.any() and len(batch) >= 8 and all(outlook.error.informative for outlook in batch.outlooks):
        lines.append(f"The first {batch.diminishing_after:,} of the {len(batch):,} rows bring 80% of the batch's gain.")
    return lines


def simulation_lines(simulation: Simulation) -> list[str]:
    seeds, measure = len(simulation.errors["random"]), simulation.measure
    lines = [f"After {simulation.labels[-1]:,} labels, over {seeds} replay{'s' * (seeds > 1)}:"]
    for method, errors in simulation.errors.items():
        f1 = f", macro-F1 {simulation.macro_f1[method][:, -1].mean():.3f}" if simulation.macro_f1 else ""
        lines.append(f"  {method}: {measure} {amount(np.exp(np.log(errors[:, -1] + 1e-300).mean()), measure)}{f1}")
    lines.append(f"  no model: {measure} {amount(simulation.baseline, measure)}")
    if not simulation.learned:
        return [
            *lines,
            f"No gain: with these columns, no method predicts {simulation.target} better than a constant.",
        ]
    for method, saving in simulation.savings.items():
        interval = f"90% interval {saving.low:.1f} to {saving.high:.1f}" if seeds > 1 else "one replay, so no interval"
        verdict = f"random picks need {saving.ratio:.1f} times the labels for the same error ({interval})"
        lines.append(
            f"Saving of {method}: {verdict}." if saving.is_gain else f"No gain is proven for {method}: {verdict}."
        )
    return lines


def audit_lines(audit: Audit) -> list[str]:
    if audit.suspects:
        return [f"{audit.suspects:,} of {len(audit):,} labels stand out. They come first in the list."]
    return [f"None of the {len(audit):,} labels stands out. The list starts with the least expected."]


def stream_lines(counts: Mapping[str, int], efficiency: float) -> list[str]:
    """``counts`` holds the rows by source, and those that were out of the domain or taken from the state."""
    total = sum(counts[source] for source in ("model", "teacher", "given", "failed"))
    asked = counts["teacher"] + counts["failed"]
    given = f", {counts['given']:,} came with a label" if counts["given"] else ""
    lines = [f"Rows: {total:,}. The teacher was asked about {asked:,} ({asked / max(total, 1):.1%}){given}."]
    remarks = {
        "failed": "rows got no answer from the teacher, and have the model's value.",
        "out_of_domain": "rows are out of the domain. Do not trust the model's values for them.",
        "resumed": "rows had been through before, and their results come from the state.",
    }
    lines += [f"{counts[name]:,} {remark}" for name, remark in remarks.items() if counts[name]]
    return lines + [f"The model was wrong on {efficiency:.0%} of the rows that it asked about."] * (efficiency >= 0)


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


def status_text(status: Status) -> str:
    """Return the whole status for a terminal, in which no cell can act as a control code."""
    rounds = status.rounds.with_columns(pl.col(pl.Float64).round_sig_figs(4)).tail(20)
    parts = [*status_lines(status), status.advice]
    for title, table in ("Rounds:", rounds), ("The best rows so far:", status.best):
        names = [values.name for values in table if values.count() and not values.dtype.is_nested()]
        names = names if len(names) <= 9 else list(dict.fromkeys([*names[:5], status.target, names[-1]]))
        columns = [[name, *(cell[:40] for cell in table[name].cast(pl.String).fill_null(""))] for name in names]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
        parts += ["", title, *("  ".join(line).rstrip() for line in zip(*padded, strict=True))] * bool(names)
    return "".join(harmless(part) + "\n" for part in parts)


def harmless(line: str) -> str:
    """A cell or a column name must not be able to steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line)
