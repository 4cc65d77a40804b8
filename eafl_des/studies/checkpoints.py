"""The completed chunks of a study, stored so that a study can resume or be extended to more draws."""

import hashlib
import io
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd

from eafl_des.model.errors import InputError
from eafl_des.results.files import report_write_errors, save_json
from eafl_des.results.outputs import OutputFiles
from eafl_des.studies.study import Chunk, Study

_MARKER_NAME = "study.json"
_PART_NAME = re.compile(r"(\d+)-\d+\.[0-9a-f]{16}\.parquet")


class CheckpointStore:
    """One file per chunk in `directory`/parts.

    A file's name has a checksum of its content and of the study's fingerprint, so a chunk that is truncated, damaged
    or from another study is never read. `force` discards the checkpoints of another study in `directory`.
    """

    def __init__(self, directory: Path, study: Study, input_paths: Collection[Path], force: bool) -> None:
        self._parts_directory, self._fingerprint = directory / "parts", compute_fingerprint(study)
        with report_write_errors(directory):
            self._paths_by_cell: dict[int, list[Path]] = {}
            for path in sorted(self._parts_directory.glob("*")):
                if match := _PART_NAME.fullmatch(path.name):
                    self._paths_by_cell.setdefault(int(match[1]), []).append(path)
            stored_fingerprint = _read_fingerprint(directory / _MARKER_NAME)
            if stored_fingerprint == self._fingerprint:
                return
            if stored_fingerprint and not force:
                raise InputError(
                    f"{directory} holds results of another study (its keys, input files or plugins differ) or of "
                    "another version of eafl-des; choose another directory, or pass --force (force=True in Python)"
                )
            with OutputFiles(directory, [_MARKER_NAME], input_paths=input_paths, force=force).stage_files() as staging:
                save_json({"study": study.name, "fingerprint": self._fingerprint}, staging / _MARKER_NAME)
            while self._paths_by_cell:
                for path in self._paths_by_cell.popitem()[1]:
                    path.unlink()

    def read_chunks(self, cell_index: int) -> Iterator[pd.DataFrame]:
        """Yield the rows of each intact checkpoint of the cell, and delete the damaged ones."""
        for path in self._paths_by_cell.get(cell_index, ()):
            with report_write_errors(path):
                if path == self._get_path(path.name.partition(".")[0], content := path.read_bytes()):
                    yield pd.read_parquet(io.BytesIO(content))
                else:
                    path.unlink()

    def write_chunk(self, chunk: Chunk, rows: pd.DataFrame) -> None:
        content = rows.to_parquet(index=False)
        with report_write_errors(self._parts_directory):
            self._parts_directory.mkdir(exist_ok=True)
            self._get_path(f"{chunk.cell_index}-{chunk.seeds[0]}", content).write_bytes(content)

    def _get_path(self, chunk_key: str, content: bytes) -> Path:
        checksum = hashlib.sha256(f"{self._fingerprint}{chunk_key}".encode() + content).hexdigest()[:16]
        return self._parts_directory / f"{chunk_key}.{checksum}.parquet"


def compute_fingerprint(study: Study) -> str:
    """Return a hash of everything that the result of a draw depends on, which excludes the number of draws."""
    cells = [(cell.labels, cell.settings.to_dict()) for cell in study.cells]
    plugins = [hashlib.sha256(plugin.source).hexdigest() for plugin in study.inputs.plugins]
    content = json.dumps([cells, study.inputs.hash_contents(), plugins, study.source_hash], default=str)
    return hashlib.sha256(content.encode()).hexdigest()


def _read_fingerprint(path: Path) -> str | None:
    try:
        return str(json.loads(path.read_bytes())["fingerprint"])
    except FileNotFoundError, ValueError, LookupError, TypeError:
        return None
