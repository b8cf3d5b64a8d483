from rlmem.pipeline.steps import Graph, Step

READS = {"trials": (), "ages": (), "fit": ("trials",), "joined": ("fit.trials", "ages"), "model": ("joined",)}


def graph(**settings):
    return Graph(
        Step(name=name, place=name, reads=reads, settings=settings.get(name, "")) for name, reads in READS.items()
    )


def test_upstream_and_downstream_follow_a_results_tables():
    assert list(graph().upstream(["joined"]).steps) == ["trials", "ages", "fit", "joined"]
    assert list(graph().downstream(["fit.participants"]).steps) == ["joined", "model"]


def test_a_setting_changes_the_fingerprints_of_its_step_and_of_what_follows_it():
    before, after = graph().fingerprints, graph(ages="other").fingerprints
    assert [name for name in READS if before[name] != after[name]] == ["ages", "joined", "model"]
