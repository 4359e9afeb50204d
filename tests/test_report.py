import pickle
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from samples import classes, hide, molecules, numbers, recipes
from sklearn.ensemble import RandomForestClassifier

import askwise

HOSTILE = "<script>document.title='x'</script><img src=//nowhere>$\\frac$"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from selenium import webdriver

    if not (driver := shutil.which("chromedriver")):
        pytest.skip("needs Chromium and chromedriver")
    options = webdriver.ChromeOptions()
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    for flag in "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", *quiet:
        options.add_argument(flag)
    options.add_argument(f"--user-data-dir={tmp_path_factory.mktemp('chromium')}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


def opened(browser, name, width=1_200):
    """Open a page, check that it is whole by itself, and return its headings and its text."""
    browser.set_window_size(width, 900)
    browser.get(Path(name).resolve().as_uri())
    assert browser.execute_script("return [...document.images].every(i => i.naturalWidth && i.src.startsWith('data:'))")
    assert (
        browser.execute_script("return document.scripts.length + performance.getEntriesByType('resource').length") == 0
    )
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert browser.get_log("browser") == []
    headings = browser.execute_script("return [...document.querySelectorAll('h2')].map(h => h.textContent)")
    return headings, browser.execute_script("return document.body.innerText")


def test_a_batchs_page_draws_molecules_gives_reasons_and_keeps_text_as_text(cli, browser):
    smiles, y = molecules()
    y[3] += 9
    pl.DataFrame({"note": HOSTILE, "smiles": smiles, HOSTILE: hide(y, 80)}).fill_nan(None).write_csv("t.csv")
    assert cli("pick t.csv -n 10 --goal max --report r.html --target", HOSTILE).status == 0
    headings, text = opened(browser, "r.html", 600)
    assert headings[:4] == [
        "What more labels should buy",
        "Where the rows lie",
        "What each pick removes",
        "Predicted against measured",
    ]
    assert headings[4:6] == ["The batch", "Suspect labels"]
    assert text.split("\n")[2].startswith("Measure these 10 rows next. They seek the highest <script>")
    assert text.count("more promising than") == 10
    drawn = browser.execute_script("return [...document.querySelectorAll('td img')].map(i => i.alt)")
    assert drawn[10] == smiles[3]


def test_the_pages_of_a_simulation_and_a_campaign_open(cli, browser):
    table, truth = recipes()
    table.with_columns(pl.Series("yield", truth)).write_csv("full.csv")
    assert cli("simulate full.csv --target yield --model linear --seeds 2 --rounds 2 --report s.html").status == 0
    assert opened(browser, "s.html")[0][0] == "Learning curves"
    campaign = askwise.Campaign.new("c.db", table.drop("yield"), "yield", goal="max", model="gp", controls=[1])
    campaign.report("c.html")
    assert "too early" in opened(browser, "c.html")[1]
    campaign.run(lambda position, row: float(truth[position]), budget=36, n=12)
    assert cli("campaign report c.db -o c.html").status == 0
    assert {"Hits in each round", "Error in each round", "The best rows so far", "Round 3"} < set(
        opened(browser, "c.html")[0]
    )
    assert cli("campaign report c.db -o c.db").refused(".html")


@pytest.mark.parametrize("labels", [0, 2, 60])
@pytest.mark.parametrize("sample", [numbers, classes])
def test_results_show_in_a_notebook_and_give_their_figures(sample, labels):
    X, y, _ = sample(200, labels)
    batch = askwise.pick(X[:, : 1 + labels // 20], y, 6, "gp")
    figures = batch.figures()
    assert all(isinstance(figure, Figure) for figure in figures.values())
    assert ("predicted" in figures, "map" in figures) == (labels == 60, True)
    assert batch._repr_html_().count("<tr>") >= 7
    assert "<html" not in batch._repr_html_()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(batch)).rows, batch.rows)
    if labels == 60:
        assert "suspicion" in askwise.audit(X, y, "gp")._repr_html_()


def test_the_scikit_activeml_strategy_works_in_its_loop():
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import SubSamplingWrapper

    from askwise.integrations.skactiveml import AskwiseSampling

    X, _, names = classes(300)
    truth, y = np.unique(names, return_inverse=True)[1], np.full(300, np.nan)
    strategy = AskwiseSampling("gp", "classification", random_state=0)
    for _ in range(3):
        rows, utilities = strategy.query(X, y, batch_size=20, return_utilities=True)
        assert np.nanargmax(utilities, axis=1).tolist() == rows.tolist()
        assert np.isnan(utilities[:, ~np.isnan(y)]).all()
        y[rows] = truth[rows]
    assert np.sum(~np.isnan(y)) == 60
    assert SklearnClassifier(RandomForestClassifier(random_state=0), classes=[0, 1, 2]).fit(X, y).score(X, truth) > 0.65
    free = np.flatnonzero(np.isnan(y))[:9]
    assert free[strategy.query(X, y, X[free], 3)].tolist() == strategy.query(X, y, free, 3).tolist()
    assert np.isnan(y[SubSamplingWrapper(strategy, 50).query(X, y, batch_size=4)]).all()
    words = np.where(np.isnan(y), "?", names.astype(str))
    assert (words[AskwiseSampling("gp", missing_label="?").query(X, words, batch_size=4)] == "?").all()
