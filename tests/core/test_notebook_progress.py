"""Progress under a stand-in for Jupyter's kernel, which has no ipywidgets."""

import builtins
import queue
import sys
from types import SimpleNamespace

import pytest

from rlmem.core import notebook_progress
from rlmem.core.console import progress_bar

pytestmark = pytest.mark.filterwarnings("error")


class Cell:
    """The text of each output, and every text that was ever shown."""

    def __init__(self):
        self.outputs, self.shown = [], queue.Queue()

    def display(self, data, raw, display_id):
        self.outputs.append(None)
        self.update(data, raw)
        return self

    def update(self, data, raw):
        self.outputs[-1] = data["text/plain"]
        self.shown.put(data["text/plain"])

    def text_with(self, words):
        texts = (self.shown.get(timeout=60) for _ in range(5000))
        return next(text for text in texts if words in text)


@pytest.fixture
def cell(monkeypatch):
    found = Cell()
    monkeypatch.setattr(builtins, "get_ipython", type("ZMQInteractiveShell", (), {}), raising=False)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=found.display))
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    monkeypatch.setattr(notebook_progress, "REFRESH_SECONDS", 0.005)
    return found


def test_bars_share_one_output_which_moves_and_is_emptied_even_by_an_error(cell, capsys):
    with pytest.raises(ZeroDivisionError), progress_bar() as outer:
        bar = outer.add_task("[/Δ] study", total=4, completed=1)
        assert "25%" in cell.text_with("[/Δ] study")
        with progress_bar() as inner:
            inner.add_task("refits", total=None)
            assert [line.split()[0] for line in cell.text_with("refits").splitlines()] == ["[/Δ]", "refits"]
        outer.advance(bar, 2)
        assert "refits" not in cell.text_with("75%")
        print("mine", file=sys.stderr)
        raise ZeroDivisionError
    assert cell.outputs == [""]
    assert capsys.readouterr() == ("", "mine\n")


@pytest.mark.parametrize("shown", [True, False])
def test_quick_work_leaves_no_output(cell, monkeypatch, shown):
    monkeypatch.setattr(notebook_progress, "REFRESH_SECONDS", 600)
    with progress_bar(shown) as progress:
        assert list(progress.track(range(3))) == [0, 1, 2]
    assert cell.outputs == []
