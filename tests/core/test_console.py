import io
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import rlmem
from rlmem.core.console import printable, progress_bar, spell_out_on_streams

each_encoding = pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
STUDY = 'title = "Δ 記"\ntables.d = "d.csv"\nanalyses.t = {{ kind = "describe", data = "d", columns = "{}" }}\n'


def narrow(monkeypatch, name, encoding):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, name, stream)
    return stream.buffer


@pytest.mark.parametrize(
    ("encoding", "shown"),
    [
        ("utf-8", "χ² ≥ −1, λ Δ é 記"),
        ("cp1252", "chi² >= -1, lambda Delta é \\u8a18"),
        ("ascii", "chi^2 >= -1, lambda Delta \\xe9 \\u8a18"),
    ],
)
def test_only_what_the_stream_lacks_is_spelt_out(monkeypatch, encoding, shown):
    narrow(monkeypatch, "stdout", encoding)
    assert printable("χ² ≥ −1, λ Δ é 記") == shown


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp437", "shift_jis", "utf-8", "utf-16"])
def test_any_text_can_be_printed(monkeypatch, encoding):
    written = narrow(monkeypatch, "stdout", encoding)
    codes = [*range(32, 0x500), 0xDCFF, *np.random.default_rng(1).integers(32, 0x110000, 2000)]
    print(printable("".join(map(chr, codes)) + "end"), end="")
    assert written.getvalue().decode(encoding).endswith("end")


@each_encoding
def test_results_and_reports_print(monkeypatch, encoding):
    result = rlmem.Result(table=pd.DataFrame({"χ²": [-1.5]}), summary={"η": 0.5}, method="Of 記.", notes=("α ≤ 1",))
    report = rlmem.make_report({"mine": result}, title="Δ")
    written = narrow(monkeypatch, "stdout", encoding)
    print(result, [result], report)
    assert all(part in written.getvalue() for part in [b"chi", b"eta=", b"\\u8a18", b"alpha <= 1", b"Delta"])


@each_encoding
def test_spelt_out_tables_stay_aligned(monkeypatch, encoding):
    narrow(monkeypatch, "stdout", encoding)
    table = pd.DataFrame({"term": ["α", "long name"], "χ²": [1.5, 20.5], "p": [0.5, 0.25]})
    lines = repr(rlmem.Result(table=table)).splitlines()
    assert len(lines) == 3 and len(set(map(len, lines))) == 1


@each_encoding
@pytest.mark.parametrize("columns", ["80", "12"])
def test_progress_shows_any_label(monkeypatch, encoding, columns):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": columns}.items():
        monkeypatch.setenv(name, value)
    output, written = narrow(monkeypatch, "stdout", encoding), narrow(monkeypatch, "stderr", encoding)
    with progress_bar() as progress:
        for _ in progress.track(range(2), description="[/Δ] fit"):
            print("mine", end=";")
    assert (b"[/Delta] fit" if columns == "80" else b"[/") in written.getvalue()
    assert output.getvalue() == b"mine;mine;"


def test_absent_streams_and_those_in_memory_are_left_alone(monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    spell_out_on_streams()
    assert printable("χ") == "χ"


@each_encoding
def test_the_command_line_spells_out_findings_and_errors(tmp_path, encoding):
    def run(column):
        (tmp_path / "study.toml").write_text("manuscript = false\n" + STUDY.format(column), encoding="utf-8")
        line = [sys.executable, "-m", "rlmem", "run", tmp_path / "study.toml"]
        return subprocess.run(line, env=os.environ | {"PYTHONIOENCODING": encoding}, capture_output=True)

    (tmp_path / "d.csv").write_text("y\n1\n2\n4\n", encoding="utf-8")
    done, refused = run("y"), run("λ")
    assert (done.returncode, refused.returncode) == (0, 2)
    assert done.stdout.startswith(b"Delta \\u8a18")
    assert b'"lambda"' in refused.stderr
