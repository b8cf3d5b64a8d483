import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlmem
from lab import command
from rlmem.papers.jepma2020 import prepare, simulate
from rlmem.report.text.sentences import judge
from rlmem.study.grading import compare
from short_chains import shortened

FOLDER = Path(simulate.__file__).parent
PAYOFFS = [{"mean": f"mean_{side}", "sd": 8} for side in ("left", "right")]
# Made by scripts/jepma_reference.R, from the same files.
R = json.loads((Path(__file__).parent / "jepma2020_r.json").read_text())


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    run = command("reproduce", "jepma2020", cwd=folder)
    assert (run.returncode, run.stderr) == (0, "")
    assert "simulated" in run.stdout
    return folder / "rlmem-jepma2020"


@pytest.fixture(scope="module")
def simulated(out):
    return rlmem.load_results(out)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    simulate.write_files(folder)
    return folder


@pytest.fixture(scope="module")
def from_files(files, tmp_path_factory):
    """The same people as a user's files, with their rows shuffled, and short chains."""
    folder = shutil.copytree(files, tmp_path_factory.mktemp("run") / "data")
    for file in folder.rglob("*.csv"):
        pd.read_csv(file).sample(frac=1, random_state=1).to_csv(file, index=False)
    study = shortened(FOLDER / "study.toml", folder.parent / "study")
    rlmem.run_study(study, folder.parent / "out", data=folder, published=FOLDER / "published.csv")
    return folder.parent / "out"


def test_simulated_results_say_so_and_are_never_graded(out, simulated):
    comparison = pd.read_csv(out / "comparison.csv")
    assert list(comparison.id) == list(pd.read_csv(FOLDER / "published.csv").id)
    assert set(comparison.verdict) == {"no_data"}
    assert comparison.note.str.contains("simulated").all()
    assert "simulated" in simulated.title
    pictures = list((out / "figures").iterdir())
    assert {picture.name.partition(".")[0] for picture in pictures} >= {
        "figure1",
        "figure2",
        "figure3",
        "figure4",
        "figure5_estimates",
        "figure5_choices",
        "figure6",
    }
    assert all(b"Simulated data" in picture.read_bytes() for picture in pictures)
    assert "Printed, true and recovered" in (out / "report.html").read_text(encoding="utf-8")


def test_every_address_gives_a_value(simulated):
    rows = simulated.comparison[~simulated.comparison.id.str.startswith("recovery.")]  # those need --full
    assert rows.computed[(rows.analysis != "") | (rows.truth != "")].notna().all()
    assert rows.true[rows.truth != ""].notna().all()


def test_the_simulation_has_the_papers_sample_and_pattern(simulated):
    results = {name: entry.result for name, entry in simulated.entries.items()}
    graded = compare(FOLDER / "published.csv", results)
    assert set(graded.verdict[graded.analysis == "sample"]) == {"match"}
    # Drift is simulated apart from exploration, and a comparison of models passes no verdict.
    others = dict.fromkeys(["theta_mediation", "c_mediation"], "Not supported")
    others |= dict.fromkeys(["estimation_models", "choice_models", "true_models"], "Checked")
    for finding in simulated.findings:
        assert judge(finding, results[finding.analysis]).status == others.get(finding.analysis, "Supported")
    assert all(result.summary.get("converged", True) for result in results.values())


def test_the_page_tells_what_dic_missed_and_has_no_empty_item(out, simulated):
    table = simulated["true_models"].table
    missed = table[table.best_by_dic != table.generated_by]
    assert missed[["task", "cell"]].to_numpy().tolist() == [["choices", "adolescents"]]  # as the description says
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "For the choices of adolescents, it misses “Asymmetric, dynamic softmax” and gives" in page
    assert 'Not run: <span id="r-estimation_recovery">' in page


def test_the_truth_is_recovered(out, simulated):
    assert set(simulated["estimation_models"].details["winners"].best) == {"kalman"}
    assert simulated["choice_models"].details["winners"].best.str.endswith("dynamic").all()
    shares = (
        pd.concat(simulated[name].details["differences"] for name in ("kalman", "best"))
        .set_index("term")
        .share_above_zero
    )
    assert (shares[[f"drift.scale.adults - adolescents.{level} noise" for level in ("low", "high")]] < 0.01).all()
    assert (shares[[f"{name}.mean.adults - adolescents" for name in ("theta", "c")]] > 0.95).all()
    for name in ("theta_mediation", "c_mediation", "theta_correlation", "rise_best"):
        assert "shrunk" in simulated[name].notes[0]
    assert simulated["estimation_models"].summary["conclusion"].startswith('DIC is lowest for "kalman" in every cell.')
    r = simulated["recovery"].table.set_index("term").r
    assert (r[["kalman.drift", "pearce_hall.theta", "rstd.theta", "rstd.alpha_pos"]] > 0.5).all()
    assert simulated["certainty_truth"].table.covers_truth.sum() >= 10
    # Rounding adds an independent error of variance 1/12.
    assert simulated["certainty_model"].summary["phi"] == pytest.approx(simulate.RATING_PHI * 12 / 13, abs=0.04)
    typed = pd.read_csv(out / "tables/true_trials.csv")
    counts = simulated["exclusions"].table.groupby("rule").n.sum()
    assert counts["invalid_estimate"] == ((typed.mistyped == "invalid") | (typed.estimate == 0)).sum() > 20
    assert counts.sum() == 60 * 150


def test_the_default_run_has_a_small_recovery_study_that_says_what_it_is(simulated):
    entry = simulated.entries["small_recovery"]
    assert {"small", "simulated"} <= set(entry.title.split())
    assert set(entry.result.table.model) == {"kalman", "rstd_dynamic", "pearce_hall_dynamic"}
    people = entry.result.details["people"].set_index("term")
    assert set(people.n) == {35}
    # 75 estimates give an SD to within a tenth, while people's variances are half-Cauchy.
    assert people.r["kalman.sigma"] > 0.9


@pytest.mark.parametrize("name", ["certainty_model", "rate_model", "accuracy", "exploration"])
def test_models_agree_with_nlme_and_lme4(from_files, name):
    fit, answer = rlmem.load_results(from_files)[name], R[name]
    assert (list(fit.table.term), fit.summary["n"]) == (answer["term"], answer["n"])
    assert (np.abs(fit.table.estimate - answer["estimate"]) / answer["se"]).max() < 0.02
    assert list(fit.table.se) == pytest.approx(answer["se"], rel=0.01)
    assert fit.summary["loglik"] == pytest.approx(answer["loglik"], abs=0.01)
    assert fit.summary.get("phi", 0) == pytest.approx(answer.get("phi", 0), rel=0.01)


def test_files_give_the_same_results_with_no_word_of_simulation(from_files, simulated):
    report = rlmem.load_results(from_files)
    for name in ["exclusions", "rate_by_age", "rate_14", "mediation"]:
        pd.testing.assert_frame_equal(report[name].table, simulated[name].table, rtol=1e-3, atol=1e-4, obj=name)
    assert list(report["td"].table["median"]) == pytest.approx(list(simulated["td"].table["median"]), rel=0.4)
    page = (from_files / "report.html").read_text(encoding="utf-8")
    page = re.sub(r"(?i)(one|1) simulated group|one group was simulated", "", page)  # the small recovery study
    assert not re.search(r"Simulated|simulated|recovered|sim\d\d\b", re.sub(r'base64,[^"]*', "", page))
    assert not any(b"Simulated" in picture.read_bytes() for picture in (from_files / "figures").iterdir())


def test_files_are_graded_in_earnest(from_files):
    report = rlmem.load_results(from_files)
    rows = report.comparison.set_index("id")
    assert set(rows.verdict[rows.index.str.startswith("recovery.")]) == {"not_computed"}
    assert "no_data" not in set(rows.verdict)
    # The groups have the paper's sizes, so its rule gives its df.
    assert set(rows.verdict[(rows.statistic == "df") & (rows.analysis != "")]) == {"match", "explained"}
    slope = report["rate_model"].table.set_index("term").statistic["linear"]
    assert slope < 0
    assert tuple(rows.loc["estimation.learning_rate.trial_linear.t", ["computed", "verdict"]]) == (-slope, "differs")


@pytest.mark.parametrize(
    ("file", "column", "change", "message"),
    [
        ("estimation/sim03.csv", "trial", lambda rows: rows.index + 1, 'is 16 for id "sim03". Count trials from 1'),
        ("choice/sim03.csv", "trial", lambda rows: rows.trial - 1, "Count trials from 1"),
        ("estimation/sim03.csv", "certainty", lambda rows: -1, '"certainty" must be from 0 to 10'),
        ("estimation/sim03.csv", "noise_sd", lambda rows: rows.noise_sd // 4, "noise_sd"),
        ("choice/sim03.csv", "choice", lambda rows: rows.choice.str[0], "choice"),
        ("participants.csv", "female", lambda rows: rows.female + 1, '"female" must be from 0 to 1'),
    ],
)
def test_other_codings_are_refused(files, tmp_path, file, column, change, message):
    folder = shutil.copytree(files, tmp_path / "data")
    pd.read_csv(folder / file).assign(**{column: change}).to_csv(folder / file, index=False)
    found = rlmem.check_study(Path(prepare.__file__).with_name("study.toml"), data=folder).table
    assert found.message[found.level == "problem"].str.contains(message).any()


def test_the_recovery_of_a_full_run_fills_its_rows():
    everyone = simulate.people(1).iloc[[0, 1, 2, 57, 58, 59]]
    choices = simulate.choice(everyone, 1).query("block <= 2")
    short = {"method": "hierarchical", "response": "dynamic_softmax", "warmup": 200, "max_iterations": 100}
    task = simulate.CHOICE | {"payoffs": PAYOFFS}
    fits = {f"{model}_dynamic": rlmem.fit_learning(choices, model, task, **short) for model in ("pearce_hall", "rstd")}
    models, parameters = prepare.recovered_models(fits, groups=2), prepare.recovered_parameters(fits, groups=4)
    assert models.table.wins.sum() == 4
    assert models.summary["lowest_dynamic"] == 1  # no other softmax generated data
    assert set(parameters.table.n) == {4}
    assert list(parameters.details["extremes"].model) == list(fits)
    assert models.summary["converged"] is parameters.summary["converged"] is False


def test_values_are_means_of_earlier_outcomes_in_the_block():
    choices = pd.DataFrame({
        "id": 1,
        "block": [1, 1, 1, 1, 1, 2],
        "trial": [1, 2, 3, 4, 5, 1],
        "choice": ["left", None, "right", "left", "left", "left"],
        "outcome": [40, None, 70, 50, 10, 99],
    })  # fmt: skip
    values = prepare.with_values(choices[::-1])
    np.testing.assert_array_equal(values.value_left, [np.nan, 40, 40, 40, 45, np.nan])
    np.testing.assert_array_equal(values.value_right, [np.nan, np.nan, np.nan, 70, 70, np.nan])


def test_equal_ratings_share_a_bin():
    ratings = pd.DataFrame({"id": 1, "certainty": [0, 1, 5, 5, 5, 7, 9, 10]})
    assert list(prepare.with_certainty_bins(ratings).certainty_bin) == [1, 1, 2, 2, 2, 3, 4, 4]
