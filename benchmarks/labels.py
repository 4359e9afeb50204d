"""Labels needed, against peer pipelines run through the same replay loop.

python benchmarks/labels.py [default] [claims] [own] [torch] [molecules] [spread] [batches] [--picture FILE]
"""

import argparse

import numpy as np
from curves import ensure, label_counts, read
from datasets import load, table_names
from tables import geometric_mean, print_table

from askwise.report.curves import COLOURS, GREY, draw_curve
from askwise.simulation.saving import labels_saved, typical_curve

SEEDS = 5
FEW_SEEDS = 3
DEFAULT, DEFAULT_RANDOM = "blend/localised", "blend/random"
MODELS = ("forest", "lightgbm", "mlp")
STRATEGIES = {"regression": ("greedy-target", "random"), "classification": ("margin", "badge", "random")}
PEERS = {
    "regression": ["bmdal/lcmd", "forest/committee", *(f"{model}/greedy-target" for model in MODELS)],
    "classification": [f"{model}/{strategy}" for model in MODELS for strategy in ("margin", "badge")],
}
OTHER_BATCH_PEERS = {
    "regression": ["bmdal/lcmd", "forest/committee"],
    "classification": ["forest/margin", "mlp/badge", "mlp/margin"],
}


MOLECULES = {"regression": ["esol", "lipophilicity", "aqsoldb"], "classification": ["bace", "bbbp"]}
MOLECULE_PEERS = {
    "regression": ["bmdal/lcmd", "forest/committee", "forest/greedy-target", "lightgbm/greedy-target"],
    "classification": ["forest/margin", "lightgbm/margin", "forest/badge", "mlp/badge"],
}


def saving(name, ours, theirs, batch=64, seeds=SEEDS):
    return labels_saved(label_counts(batch), read(name, ours, batch, seeds), read(name, theirs, batch, seeds))


def log_errors(name, pipeline, seeds=SEEDS):
    """Return each seed's mean log error over the rounds after the random start."""
    return np.log(read(name, pipeline, 64, seeds))[:, 1:].mean(axis=1)


def strongest(names, peers, batch=64, seeds=SEEDS):
    """Return the peer against which askwise saves least."""
    return min(peers, key=lambda peer: geometric_mean([saving(name, DEFAULT, peer, batch, seeds) for name in names]))


def default():
    for task, peers in PEERS.items():
        names = table_names(task)
        ensure([(name, pipeline) for name in names for pipeline in (DEFAULT, DEFAULT_RANDOM, *peers)], 64, SEEDS)
        overall, rows, ratios = strongest(names, peers), [], []
        for name in names:
            best = strongest([name], peers)
            pairs = [
                (DEFAULT, overall),
                (DEFAULT, best),
                (DEFAULT_RANDOM, overall),
                (DEFAULT, DEFAULT_RANDOM),
            ]
            ratios.append([saving(name, *pair) for pair in pairs])
            change = log_errors(name, DEFAULT) - log_errors(name, DEFAULT_RANDOM)
            finals = [f"{typical_curve(read(name, pipeline, 64, SEEDS))[-1]:.4g}" for pipeline in (DEFAULT, overall)]
            first, second, *rest = (f"{ratio:.2f}" for ratio in ratios[-1])
            noise = change.std(ddof=1) / SEEDS**0.5
            rows.append([name, *finals, first, f"{second} ({best})", *rest, f"{change.mean():+.3f} ± {noise:.3f}"])
        rows.append(["**overall**", "", "", *(f"**{geometric_mean(part):.2f}**" for part in np.transpose(ratios)), ""])
        header = [
            "Table",
            "Final error",
            f"Final error, {overall}",
            f"Saving over {overall}",
            "Over the table's best",
        ]
        print_table([*header, "Model alone", "Picks alone", "Log error less random's"], rows)
        seconds = [read(name, DEFAULT, 64, SEEDS, "seconds").mean() for name in names]
        print(f"One replay of the default takes {np.mean(seconds):.1f} s on one thread.\n")
    pipelines = [DEFAULT, DEFAULT_RANDOM, *PEERS["classification"]]
    scores = [read("shuttle", pipeline, 64, SEEDS, "macro_f1")[:, -1].mean() for pipeline in pipelines]
    print_table(["shuttle", *pipelines], [["macro-F1", *(f"{score:.3f}" for score in scores)]])


def claims():
    """Hold the intervals, the error estimate, the forecast and the stop signal against what then happened."""
    ensure([(name, DEFAULT) for name in table_names()], 64, SEEDS)
    rows, falls = [], {True: [], False: []}
    for name in table_names():
        error, estimate, plain, expected, stop = (
            read(name, DEFAULT, 64, SEEDS, key) for key in ("error", "estimate", "plain", "expected", "stop")
        )
        coverage = ["", ""]
        if load(name).task == "regression":
            shares = read(name, DEFAULT, 64, SEEDS, "coverage")
            coverage = [f"{shares[:, 1:].mean():.1%}", f"{shares[:, -1].mean():.1%}"]
        ratios = [f"{geometric_mean((guess[:, 1:] + 1e-4) / error[:, 1:]):.2f}" for guess in (estimate, plain)]
        promised, real = (
            1 - geometric_mean(ratio[:, :7]) for ratio in (expected / estimate, error[:, 1:] / error[:, :-1])
        )
        rows.append([name, *coverage, *ratios, f"{promised:.1%}", f"{real:.1%}", f"{stop[:, 1:].mean():.0%}"])
        # Rounds 1, 2 and 3 have half the labels of rounds 3, 5 and 7.
        for said, ratio in zip(stop[:, 1:4].ravel(), (error[:, 3::2] / error[:, 1:4]).ravel(), strict=True):
            falls[bool(said)].append(ratio)
    header = ["Table", "90% coverage", "In the last round", "Estimated / true error", "Plain held-out / true"]
    print_table([*header, "Fall a batch, forecast", "Real", "Rounds saying stop"], rows)
    rows = [[["go on", "stop"][said], len(ratios), f"{1 - np.median(ratios):.1%}"] for said, ratios in falls.items()]
    print_table(["Signal", "Times", "Median fall in error when the labels were then doubled"], rows)


def own():
    """The user's model with askwise's picks, less the same model with a peer's."""

    def rivals(model, task):
        return [f"{model}/{strategy}" for strategy in STRATEGIES[task]] + ["forest/committee"] * (
            (model, task) == ("forest", "regression")
        )

    for task in PEERS:
        names, columns, header = table_names(task), [], ["Table"]
        for model in MODELS:
            ensure([(name, p) for name in names for p in (f"{model}/localised", *rivals(model, task))], 64, SEEDS)
            ours = np.array([log_errors(name, f"{model}/localised").mean() for name in names])
            theirs = np.array([[log_errors(name, rival).mean() for name in names] for rival in rivals(model, task)])
            best = theirs.mean(axis=1).argmin()
            columns += [ours - theirs[best], ours - theirs.min(axis=0)]
            header += [f"Less {rivals(model, task)[best]}", "Less the table's best"]
        rows = [
            [name, *(f"{value:+.3f}" for value in row)] for name, row in zip(names, np.transpose(columns), strict=True)
        ]
        print_table(header, [*rows, ["**overall**", *(f"**{column.mean():+.3f}**" for column in columns)]])


def torch():
    """A torch MLP with askwise's picks, less the same network with LCMD's or random ones."""
    names, rivals = table_names("regression"), ("torch/lcmd", "torch/random")
    ensure([(name, pipeline) for name in names for pipeline in ("torch/localised", *rivals)], 64, SEEDS)
    gaps = [
        [np.mean(log_errors(name, "torch/localised") - log_errors(name, rival)) for name in names] for rival in rivals
    ]
    rows = [
        [f"Less {rival}", *(f"{gap:+.3f}" for gap in row), f"**{np.mean(row):+.3f}**"]
        for rival, row in zip(rivals, gaps, strict=True)
    ]
    print_table(["", *names, "**overall**"], rows)


def molecules():
    rows, ratios = [], []
    for task, names in MOLECULES.items():
        peers = MOLECULE_PEERS[task]
        ensure([(name, pipeline) for name in names for pipeline in (DEFAULT, *peers)], 64, SEEDS)
        overall = strongest(names, peers)
        for name in names:
            best = strongest([name], peers)
            ratios.append([saving(name, DEFAULT, peer) for peer in (overall, best)])
            ours, theirs = (
                f"{typical_curve(read(name, pipeline, 64, SEEDS))[-1]:.3f}" for pipeline in (DEFAULT, overall)
            )
            rows.append([name, ours, f"{theirs} ({overall})", f"{ratios[-1][0]:.2f}", f"{ratios[-1][1]:.2f} ({best})"])
    rows.append(["**overall**", "", "", *(f"**{geometric_mean(part):.2f}**" for part in np.transpose(ratios))])
    print_table(["Set", "Final error", "The strongest peer's", "Saving over it", "Over the set's best"], rows)


def spread():
    """Where each row's spread should come from, as mean log error less that of random picks."""
    rows, seeds = [], 2
    for model, task, methods in [
        ("lightgbm", "regression", ["localised", "halves", "I"]),
        ("forest", "classification", ["localised", "halves"]),
        ("blend", "regression", ["localised", "halves"]),
    ]:
        names = table_names(task)
        ensure([(name, f"{model}/{method}") for name in names for method in (*methods, "random")], 64, seeds)
        means = [np.mean([log_errors(name, f"{model}/{m}", seeds) for name in names]) for m in (*methods, "random")]
        rows.append([model, task, *(f"{mean - means[-1]:+.3f}" for mean in means[:-1]), "not run"][:5])
    print_table(["Model", "Task", "localised", "halves", "I"], rows)


def batches():
    rows = []
    for batch in 8, 512:
        for task, peers in OTHER_BATCH_PEERS.items():
            names = [name for name in table_names(task) if batch == 8 or len(load(name).y) >= 15_000]
            ensure([(name, p) for name in names for p in (DEFAULT, DEFAULT_RANDOM, *peers)], batch, FEW_SEEDS)
            peer = strongest(names, peers, batch, FEW_SEEDS)
            ratios = [
                [saving(name, DEFAULT, other, batch, FEW_SEEDS) for name in names] for other in (peer, DEFAULT_RANDOM)
            ]
            counts = label_counts(batch)
            rows.append(
                [
                    batch,
                    f"{counts[0]} to {counts[-1]:,}",
                    task,
                    len(names),
                    peer,
                    *(f"{geometric_mean(r):.2f}" for r in ratios),
                ]
            )
    print_table(["Batch", "Labels", "Task", "Tables", "Strongest peer", "Saving over it", "Picks alone"], rows)


def picture(path):
    """Draw each task's curves, with every table's errors divided by its strongest peer's last."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9.5, 3.8), dpi=110, layout="constrained")
    for axes, (task, peers) in zip(figure.subplots(1, 2), PEERS.items(), strict=True):
        names = table_names(task)
        peer = strongest(names, peers)
        units = [typical_curve(read(name, peer, 64, SEEDS))[-1] for name in names]
        for pipeline, label, colour in [
            (peer, f"strongest peer ({peer})", COLOURS[1]),
            (DEFAULT_RANDOM, "askwise's model, random picks", GREY),
            (DEFAULT, "askwise", COLOURS[0]),
        ]:
            errors = [np.log(read(name, pipeline, 64, SEEDS) / unit) for name, unit in zip(names, units, strict=True)]
            draw_curve(axes, label_counts(64), np.exp(np.mean(errors, axis=0)), label, colour, colour == GREY)
        axes.set(title=f"{len(names)} {task} tables", xlabel="labels", ylabel="test error, over the peer's last")
        axes.legend(frameon=False)
    figure.savefig(path)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (default, claims, own, torch, molecules, spread, batches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--picture", help="where to draw the learning curves")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part]()
    if arguments.picture:
        picture(arguments.picture)
