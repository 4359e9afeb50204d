"""The examples in the manual run."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_examples_run(page):
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert len(set(names["batch"].rows)) == 24


def test_the_readmes_commands_lead_to_a_second_batch(cli):
    commands = re.findall(r"^askwise ([^#\n]*)", "".join(blocks("README.md", "sh")), re.MULTILINE)
    assert [cli(command).status for command in commands] == [0, 0, 0]
    first, second = (set(Path(name).read_text().splitlines()) for name in ("batch.csv", "batch2.csv"))
    assert len({line.split(",")[0] for line in first | second}) == 1 + 2 * 96
