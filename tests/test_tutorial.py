"""The tutorial, followed block by block as a reader would."""

import re
import runpy
import shlex
from pathlib import Path

import rlmem
from lab import append, command

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial.md"


def test_the_tutorial_leads_from_raw_files_to_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, block in re.findall(
        r"^```(\w+)\n(.*?)^```", TUTORIAL.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    ):
        if language == "sh":
            run = command(*shlex.split(block)[1:])
            assert (run.returncode, run.stderr) == (0, "")
        elif language == "toml":
            append(Path("study.toml"), block)
        elif block.startswith("# models.py"):
            Path("models.py").write_text(block, encoding="utf-8")
        else:
            Path("step.py").write_text(block, encoding="utf-8")
            runpy.run_path("step.py")
    assert "Supported: Bigger surprises" in run.stdout
    report = rlmem.load_results("rlmem-study")
    assert report["recognition"].summary["n"] == 3600
    assert report["with_forgetting"].summary["best"] != "forgetful"
    assert Path("from-notebook/report.html").is_file()
