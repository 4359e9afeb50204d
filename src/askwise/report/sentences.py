"""Results in plain words."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from askwise.core.errors import listed
from askwise.core.results import ErrorEstimate, Outlook
from askwise.data.columns import Column
from askwise.features.kinds.catalogue import KINDS, is_described
from askwise.problem.problem import Problem

_MOST_NAMES = 40


def amount(value: float, measure: str) -> str:
    """Show an error to three significant digits, without an exponent where people would not write one."""
    if measure == "error rate":
        return f"{value:.1%}" if value >= 0.001 else "under 0.1%"
    if measure == "log RMSE":
        return f"a factor of {np.exp(value):.3g}"
    return f"{float(f'{value:.3g}'):,.0f}" if 100 <= value < 1e12 else f"{value:.3g}"


def problem_lines(problem: Problem) -> list[str]:
    labelled = problem.labelled
    failed = problem.failed & ~labelled
    counts = {"labelled": labelled, "pending": problem.mask(problem.pending) & ~labelled & ~failed, "failed": failed}
    if problem.store is None:
        counts["already in the table"] = problem.mask(problem.repeats) & ~np.any(list(counts.values()), axis=0)
    sums = {name: int(rows.sum()) for name, rows in counts.items()}
    sums["candidates"] = problem.total - sum(sums.values())
    lines = ["Rows: " + ", ".join(f"{count:,} {name}" for name, count in sums.items() if count) + "."]
    for target in problem.observations:
        if target.labelled.any():
            lines.append(
                f"Target: {target.name} ({f'classes {listed(target.classes, 8)}' if target.classify else 'a number'})."
            )
    return lines + column_lines(problem.columns)


def column_notes(columns: list[Column]) -> list[str]:
    """Return only what would surprise someone who has the table before them."""
    described = [f"{column.name} ({column.role})" for column in columns if is_described(column)]
    unused = [f"{column.name} ({column.role})" for column in columns if not column.kind]
    headings = {"Read by their kind": described, "Not used as askwise's features": unused}
    return [f"{heading}: {listed(names, 20)}." for heading, names in headings.items() if names]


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
    lines = [f"{KINDS[kind].title}: {listed(_remarks_first(names), _MOST_NAMES)}." for kind, names in by_kind.items()]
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


def error_line(error: ErrorEstimate, of_new_rows: bool = False) -> str:
    """New rows may be too few to say how much the target varies, and so what having no model would cost."""
    rows = "these rows" if of_new_rows else "the unlabelled rows" if error.reweighted else "rows like the labelled ones"
    measure = "error" if error.measure == "log RMSE" else error.measure
    baseline = "" if of_new_rows else f", against {amount(error.baseline, error.measure)} with no model"
    return f"Estimated {measure} for {error.target} on {rows}: {amount(error.value, error.measure)}{baseline}."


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


def stream_remarks(unreadable: int, logarithmic_targets: Sequence[str]) -> list[str]:
    lines = [f"{unreadable:,} more rows cannot be read, and have no value."] * bool(unreadable)
    skewed = "is skewed, so it is modelled on a log scale. Its values and intervals are in its own units."
    return lines + [f"{name!r} {skewed}" for name in logarithmic_targets]


def harmless(line: str) -> str:
    """A cell or a column name must not be able to steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line)
