"""The command that decides between schemes which use different data."""

import shlex
from collections.abc import Sequence

# FL reaches this target on the synthetic task within the round limit, for any number of clients.
_TRAINING_ASSIGNMENTS = ("learning.data=synthetic", "learning.target_accuracy=0.7", "training.rounds=600")


def suggest_training(
    arguments: Sequence[str], assignments: Sequence[str] | None, plugins: Sequence[object] | None
) -> str:
    """Return a paragraph with the command `arguments`, which has `assignments` and `plugins`, and real training."""
    options = [f"--set={assignment}" for assignment in (*(assignments or ()), *_TRAINING_ASSIGNMENTS)]
    command = shlex.join(["eafl-des", *arguments, *(f"--plugin={plugin}" for plugin in plugins or ()), *options])
    return (
        "The schemes cover different shares of the data, so only real training can rank them, and the ranking depends "
        f"on the task. For the built-in task, run:\n  {command}"
    )
