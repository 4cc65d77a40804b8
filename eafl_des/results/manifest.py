"""The record of which files eafl-des wrote, with their checksums."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from eafl_des.results.files import save_json
from eafl_des.results.migration import list_version_1_files
from eafl_des.results.run import FORMAT_VERSION


def hash_file(path: Path) -> str:
    """Return the SHA-256 checksum of the file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hash_fields(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Manifest:
    """`checksums` maps relative POSIX paths to SHA-256 checksums, or to None for files of format version 1."""

    checksums: dict[str, str | None]
    format_version: int = FORMAT_VERSION

    @classmethod
    def read_file(cls, path: Path) -> Self | None:
        """Return the manifest at `path`, or None if it is missing, modified or another program's."""
        try:
            fields = json.loads(path.read_bytes())
            if fields.keys() == {"format_version", "files"} and fields["format_version"] == 1:
                return cls(dict.fromkeys(list_version_1_files(fields["files"])), 1)
            if fields.pop("manifest_sha256") != _hash_fields(fields):
                return None
            manifest = cls(fields["files"], fields["format_version"])
        except FileNotFoundError, IsADirectoryError, ValueError, LookupError, TypeError, AttributeError:
            return None
        # A save deletes the listed files, so none may be outside the directory.
        return None if any(Path(name).anchor or ".." in Path(name).parts for name in manifest.checksums) else manifest

    def write_file(self, path: Path) -> None:
        fields = {"format_version": self.format_version, "files": dict(sorted(self.checksums.items()))}
        path.parent.mkdir(exist_ok=True)
        save_json(fields | {"manifest_sha256": _hash_fields(fields)}, path)
