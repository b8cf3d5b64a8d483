import pandas as pd

from rlmem.pipeline.pruning import making_only
from rlmem.pipeline.steps import Graph, Made, Work
from rlmem.pipeline.table_spec import TableSpec
from rlmem.pipeline.table_step import TableStep

GIVEN = {
    "rows": pd.DataFrame({"id": [1, 1, 2, 2], "x": [1.0, -2.0, 3.0, 4.0]}),
    "people": pd.DataFrame({"id": [1, 2], "site": ["a", "b"], "age": [10, 20]}),
    "sites": pd.DataFrame({"name": ["a", "b"], "weight": [2.0, 3.0]}),
}
STEPS = {
    "first": {"table": "rows", "columns": {"size": "abs(x)", "sign": "x > 0", "square": "x^2"}},
    "last": {
        "table": "first",
        "rename": {"size": "length"},
        "with": [
            {"table": "people", "on": "id", "columns": ["site", "age"]},
            {"table": "sites", "on": {"site": "name"}, "columns": {"w": "weight"}},
        ],
        "where": "sign",
        "columns": {"half": "length / 2", "y": "half * w", "older": "age + 1"},
    },
}


def last_table(columns):
    graph = Graph(TableStep.of(name, TableSpec.model_validate(spec)) for name, spec in STEPS.items())
    work = Work(made={name: Made(tables={"table": table}) for name, table in GIVEN.items()})
    for step in making_only(graph, columns):
        work.made[step.name] = step.make(work)
    return work.table("last")


def test_a_column_keeps_the_rules_names_and_keys_that_lead_to_it():
    table = last_table(["y"])
    assert list(table.y) == [1, 4.5, 6]
    assert not {"square", "age", "older"} & set(table)


def test_a_join_that_brings_nothing_is_left_out_and_the_rows_stay():
    table = last_table(["x"])
    assert list(table.x) == [1, 3, 4]
    assert not {"site", "w"} & set(table)
