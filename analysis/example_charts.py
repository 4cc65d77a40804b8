"""The charts of the bundled scenarios in the manual, and the figure of the tutorial."""

import re
import tempfile
from pathlib import Path

from common import FIGURES, save_figure

import eafl_des


def plot_tutorial_study():
    """Return the figure of the study that docs/tutorial.md defines."""
    page = (FIGURES.parent / "tutorial.md").read_text("utf-8")
    with tempfile.TemporaryDirectory() as directory:
        for file_name, content in re.findall(r"`([\w-]+\.toml)`:\n\n```toml\n(.*?)```", page, re.DOTALL):
            Path(directory, file_name).write_text(content, "utf-8")
        return eafl_des.sweep(Path(directory, "server-speed.toml"), workers=1).plot()


if __name__ == "__main__":
    for name in ("four-clients", "paper-dynamic", "vehicles"):
        save_figure(eafl_des.gantt(eafl_des.simulate(name)), FIGURES / f"{name}.png")
    save_figure(plot_tutorial_study(), FIGURES / "tutorial.png")
