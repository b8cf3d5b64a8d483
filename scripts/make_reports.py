"""Regenerate reports/: the page of the demo, of each paper and of the replication.

python scripts/make_reports.py [--shared DIR]
"""

import argparse
import shutil
import tempfile
from functools import partial
from pathlib import Path

import rlmem
from rlmem.papers.catalogue import DEMO

REPORTS = Path(__file__).parents[1] / "reports"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    data = parser.parse_args().shared / "data"
    runs = {
        "demo": partial(rlmem.run_study, DEMO),
        "rosenbaum2022": partial(rlmem.reproduce, "rosenbaum2022", data=data / "rosenbaum2022", robustness=True),
        "jepma2020": partial(rlmem.reproduce, "jepma2020"),
        "replication": partial(rlmem.run_study, REPORTS.parent / "examples/replication.toml", data=data),
    }
    for name, run in runs.items():
        with tempfile.TemporaryDirectory() as out:
            run(out=out)
            shutil.copyfile(Path(out) / "report.html", REPORTS / f"{name}.html")


if __name__ == "__main__":
    main()
