"""The examples in the manual run."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import molecules, recipes

from askwise.io.reading import read_table
from askwise.io.writing import write_table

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


def fill_in(path, target, truth):
    batch = read_table(Path(path), [target])
    write_table(batch.with_columns(pl.Series(target, np.array(truth)[batch["askwise_row"].cast(int) - 1])), Path(path))
    return batch


def test_the_molecule_tutorial_leads_to_a_third_round_of_potent_compounds(cli):
    smiles, potency = molecules()
    columns = {
        "code": [f"C-{i}" for i in range(len(smiles))],
        "smiles": smiles,
        "price": [20, 45, 90] * 72,
        "pIC50": None,
    }
    write_table(pl.DataFrame(columns), Path("library.xlsx"))
    found = []
    for number, command in enumerate(commands("docs/discovery.md"), start=1):
        assert cli(command).status == 0
        found += (fill_in(f"round{number}.xlsx", "pIC50", potency)["askwise_row"].cast(int) - 1).to_list()
    assert len(set(found)) == len(found) > 55
    assert potency[found[24:]].mean() > potency.mean() + 0.8
    assert Path("round3.html").exists()


def test_the_campaign_examples_run(cli):
    table, truth = recipes()
    table.write_csv("recipes.csv")
    for command in commands("docs/campaigns.md"):
        if "tell" in command:
            fill_in("plate1.xlsx", "yield", truth)
        assert cli(command).status == 0
    exec(blocks("docs/campaigns.md", "python")[0], names := {})
    assert names["campaign"].status().best["yield"][0] == "9.0"


def test_the_large_pool_tutorial_gives_one_batch_here_and_on_a_cluster(cli):
    page, names = "docs/large-pools.md", {}
    for block in blocks(page, "python") + blocks(page, 'python title="cluster"'):
        exec(block, names)
    assert [cli(command.replace('"', "")).status for command in commands(page)] == [0, 0]
    assert pl.read_csv("batch.csv")["askwise_row"].n_unique() == 200
    assert pl.read_parquet("predictions.parquet").height == 300_500


def test_every_link_leads_to_a_heading_or_a_file():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.is_file(), (page, name)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings]
