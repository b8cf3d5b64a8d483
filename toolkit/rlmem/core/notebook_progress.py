"""Progress in Jupyter, as a plain output of the cell that is rewritten in place. rich's own needs ipywidgets."""

import threading
from typing import Any

from rich.console import Console
from rich.progress import Progress, ProgressColumn

REFRESH_SECONDS = 0.25
_RUNNING: list["NotebookProgress"] = []


class NotebookProgress(Progress):
    """Bars within a bar share its output, and work that ends before the first refresh makes none."""

    def __init__(self, *columns: ProgressColumn) -> None:
        super().__init__(*columns, console=Console(force_jupyter=False, color_system=None, width=100))
        self._stopped = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)

    def start(self) -> None:
        _RUNNING.append(self)
        if _RUNNING[0] is self:
            self._painter.start()

    def refresh(self) -> None:
        """The painter keeps its own pace, so that quick steps cannot flood the notebook with messages."""

    def stop(self) -> None:
        _RUNNING.remove(self)
        self._stopped.set()
        if self._painter.is_alive():
            self._painter.join()

    def _paint(self) -> None:
        from IPython.display import display

        if self._stopped.wait(REFRESH_SECONDS):
            return
        output = display(self._picture(), raw=True, display_id=True)
        while not self._stopped.wait(REFRESH_SECONDS):
            output.update(self._picture(), raw=True)
        output.update({"text/plain": ""}, raw=True)

    def _picture(self) -> dict[str, Any]:
        with self.console.capture() as drawn:
            self.console.print(*(bar.get_renderable() for bar in list(_RUNNING)))
        return {"text/plain": drawn.get().rstrip()}
