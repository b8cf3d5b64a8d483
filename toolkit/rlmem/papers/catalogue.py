"""The studies that ship with rlmem, and running them."""

import os
import tomllib
from pathlib import Path

from rlmem.core.errors import require_choice
from rlmem.data.download import download_folder, fetch
from rlmem.data.read import PathLike
from rlmem.report.report import Report
from rlmem.study.run import run_study

FOLDER = Path(__file__).parent
DEMO = FOLDER / "demo" / "study.toml"


def reproduce(
    paper: str,
    out: PathLike | None = None,
    *,
    data: PathLike | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    full: bool = False,
    robustness: bool = False,
    fresh: bool = False,
) -> Report:
    """Run a paper's study and compare it with the printed values; the Report's `comparison` has the verdicts.

    Without `data`, the authors' files are downloaded once and verified. Where they are not public, the study runs on
    simulated people instead, says so, and grades nothing. Other arguments are those of `run_study`.

    Args:
        paper: "rosenbaum2022" or "jepma2020".
        data: The folder that holds the paper's data files.
    """
    require_choice("paper", paper, sorted(file.parent.name for file in FOLDER.glob("*/published.csv")))
    folder = FOLDER / paper
    study = folder / "study.toml"
    if data is None and (folder / "simulated.toml").is_file():
        study = folder / "simulated.toml"
    elif data is None:
        source = tomllib.loads((folder / "source.toml").read_text(encoding="utf-8"))
        data = download_folder(paper)
        fetch(os.environ.get("RLMEM_MIRROR") or source["url"], source["sha256"], data)
    published = folder / "published.csv"
    return run_study(
        study, out, data=data, seed=seed, jobs=jobs, full=full, robustness=robustness, fresh=fresh, published=published
    )
