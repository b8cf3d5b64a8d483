"""What the learning analyses state about their results: IDs, caveats, and where they spell out values."""

import pytest

import rlmem
from rlmem.core.wording import rename_values

SHORT = {"method": "hierarchical", "warmup": 200, "max_iterations": 60}


@pytest.fixture(scope="module", params=[["family"], ["half", "family"]], ids=",".join)
def results(request, bandit, bandit_task):
    """Every result that can follow from unconverged fits, in cells whose names are marked."""
    data = bandit.assign(family=[f"marked{person % 2}" for person in bandit.id], half=bandit.id > 4)
    fits = [rlmem.fit_learning(data, model, bandit_task, by=request.param, **SHORT) for model in ("td", "rstd")]
    cells = fits[0].details["cells"].cell
    return [
        *fits,
        rlmem.compare_learning(fits),
        rlmem.winning_models(fits, models=dict.fromkeys(cells, "td")),
        rlmem.predictive_check(fits[0], simulations=2),
        rlmem.simulate_recovery(fits[:1], 2),
    ]


def unmentioned(result, column):
    """The texts that still hold a marked value once the result's mentions and `name_values` are taken out."""
    tables = [table.drop(columns=column, errors="ignore") for table in (result.table, *result.details.values())]
    cells = {str(cell) for table in tables for cell in (*table, *table.to_numpy().ravel())}
    mentioned = {mention.text for mention in result.mentions if mention.column == column}
    assert not any("marked" in "".join(mention.parts[::2]) for mention in result.mentions if mention.column == column)
    prose = [result.method, *map(str, result.summary.values())]
    for text in sorted(mentioned, key=len, reverse=True):
        prose = [sentence.replace(text, "") for sentence in prose]
    notes = [rename_values(note, lambda word, values: [] if word == column else values) for note in result.notes]
    return [text for text in (*(cells - mentioned), *prose, *notes) if "marked" in text]


def test_each_name_of_a_cell_is_mentioned(results):
    assert [unmentioned(result, "family") for result in results] == [[]] * len(results)


def test_whatever_follows_from_an_unconverged_fit_has_its_caveat(results):
    for result in results:
        assert result.unconverged
        assert result.caveats[0].startswith("NOT CONVERGED")
        assert set(result.caveats) <= set(result.notes)
        assert result.id_columns == ("id",)
    assert [result.scale.posterior for result in results] == [True, True, True, True, False, False]


def test_fits_and_simulations_state_their_ids(bandit, bandit_task):
    settings = {"data": bandit, "model": "td", "task": bandit_task, "parameters": {"alpha": 0.3, "beta": 2}}
    for result in (rlmem.fit_learning(**settings), rlmem.simulate_learning(**settings)):
        assert (result.id_columns, result.caveats, result.scale.posterior) == (("id",), (), False)


def test_groups_of_a_recovery_are_mentioned(bandit):
    data = bandit.assign(generating="td", true_x=bandit.trial, fitted_x=bandit.reward.where(bandit.trial > 1))
    result = rlmem.parameter_recovery(data.assign(family=[f"marked{person}" for person in data.id]), by="family")
    assert len(result.notes) == 8
    assert unmentioned(result, "family") == []
