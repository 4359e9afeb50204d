"""The examples in the manual run."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/networks.md", "docs/streams.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(block, names)
    assert len(set(names["batch"].rows)) == 24 if "batch" in names else names["stream"].pending == 0


def commands(page):
    return re.findall(r"^askwise ([^#\n]*)", "".join(blocks(page, "sh")), re.MULTILINE)


def test_the_stream_tutorial_leads_to_a_good_surrogate(cli):
    Path("solver.py").write_text(blocks("docs/streams.md", 'python title="solver.py"')[0])
    for seed, name in enumerate(("cases.csv", "more.csv")):
        pl.DataFrame(np.random.default_rng(seed).uniform(0, 3, (800, 2)), ["angle", "speed"]).write_csv(name)
    assert [cli(command).status for command in commands("docs/streams.md")] == [0, 0, 0]
    table = pl.read_csv("predictions.csv")
    assert (table["askwise_prediction"] - table["angle"].sin() * table["speed"] ** 2).abs().max() < 0.1


def test_the_readmes_commands_lead_to_a_second_batch(cli):
    assert [cli(command).status for command in commands("README.md")] == [0, 0, 0]
    first, second = (set(Path(name).read_text().splitlines()) for name in ("batch.csv", "batch2.csv"))
    assert len({line.split(",")[0] for line in first | second}) == 1 + 2 * 96
