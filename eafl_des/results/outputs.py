"""The overwrite rule, for every command and function that writes results.

A file is replaced only if eafl-des wrote it and its checksum is unchanged since. `force` lifts that condition, but
never for an input. Constructing an output checks the rule, so construct it before the work starts:

    output = OutputFiles(directory, ["table.csv", "table.png"], input_paths=[source], force=force)
    table = compute_table(source)
    with output.stage_files() as staging_directory:
        save_csv(table, staging_directory / "table.csv")
"""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Self

from eafl_des.model.errors import InputError
from eafl_des.results.files import (
    STAGING_NAME,
    create_staging_directory,
    flush_file,
    lock_directory,
    report_write_errors,
)
from eafl_des.results.manifest import Manifest, hash_file

MANIFEST_NAME = "manifest.json"
FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
_IGNORED_PATTERNS = (".eafl-des*", ".DS_Store", "._*", "Thumbs.db", "desktop.ini", "lost+found")
_FORCE_REMEDY = "move it, choose another output path, or pass --force (force=True in Python)"

type _KnownChecksums = dict[str, set[str | None]]


@dataclass
class OutputFiles:
    """Files that are written together into a directory that may hold other files.

    Args:
        directory: Created when the files are written.
        names: Relative POSIX paths of all files that may be written. One that is not written again is deleted, so
            that an old plot never remains beside new numbers. So is a figure that was written in another format.
        input_paths: Files that the work reads, which are never replaced.
        force: Also replace files that were modified, or that eafl-des did not write.
        manifest_name: The manifest's relative path. By default it is in the hidden subdirectory `.eafl-des`.

    Raises:
        InputError: If the rule forbids the output.
    """

    directory: Path
    names: Sequence[str]
    input_paths: Collection[Path] = field(default=(), kw_only=True)
    force: bool = field(default=False, kw_only=True)
    manifest_name: str = field(default="", kw_only=True)

    def __post_init__(self) -> None:
        self.manifest_name = self.manifest_name or f".eafl-des/{self.names[0]}.json"
        with report_write_errors(self.directory):
            existing_path = next(filter(os.path.lexists, (self.directory, *self.directory.absolute().parents)))
            if not existing_path.is_dir():
                raise InputError(f"{existing_path} is not a directory; choose another output path")
            if not os.access(existing_path, os.W_OK):
                raise InputError(f"cannot write to the directory {existing_path}; choose another output path")
            self._check_files(self.names, self._read_known_checksums())

    @classmethod
    def from_path(cls, path: Path, *, input_paths: Collection[Path] = (), force: bool = False) -> Self:
        """Return the output that consists of the single file `path`."""
        return cls(path.parent, [path.name], input_paths=input_paths, force=force)

    @contextmanager
    def stage_files(self) -> Iterator[Path]:
        """Yield an empty directory to write into. On success its files move to `directory`; on failure none does."""
        with report_write_errors(self.directory), lock_directory(self.directory):
            known_checksums = self._read_known_checksums()
            with create_staging_directory(self.directory) as staging_directory:
                (new_directory := staging_directory / "new").mkdir()
                yield new_directory
                self._commit_files(new_directory, staging_directory / "old", known_checksums)

    def _read_known_checksums(self) -> _KnownChecksums:
        """Return the checksums by name, including those of a save that was killed while it moved its files."""
        known_checksums: _KnownChecksums = {}
        for directory in (self.directory, self.directory / STAGING_NAME / "new"):
            if manifest := Manifest.read_file(directory / self.manifest_name):
                for name, checksum in manifest.checksums.items():
                    known_checksums.setdefault(name, set()).add(checksum)
        return known_checksums

    def _list_replaced_names(self, names: Iterable[str], known_checksums: _KnownChecksums) -> set[str]:
        """Return the files that writing `names` overwrites or deletes."""
        figure_stems = {name[:-4] for name in self.names if name.endswith(FIGURE_SUFFIXES)}
        other_formats = {stem + suffix for stem in figure_stems for suffix in FIGURE_SUFFIXES}
        return {*names, *known_checksums.keys() & {*self.names, *other_formats}}

    def _check_files(self, names: Iterable[str], known_checksums: _KnownChecksums) -> None:
        replaced_names = sorted(self._list_replaced_names(names, known_checksums))
        existing_names = [name for name in replaced_names if os.path.lexists(self.directory / name)]
        for path in (self.directory / name for name in existing_names):
            if path.is_symlink() or not path.is_file():
                raise InputError(f"{path} is not a regular file; choose another output path")
            if any(input_path.exists() and input_path.samefile(path) for input_path in self.input_paths):
                raise InputError(f"{path} is an input, which is never replaced; choose another output path")
        if not self.force:
            for name in existing_names:
                self._check_unmodified(name, known_checksums.get(name, set()))

    def _check_unmodified(self, name: str, checksums: set[str | None]) -> None:
        if not checksums:
            reason = "eafl-des has no record of writing it"
        elif checksums == {None}:
            reason = "format version 1 has no checksums to show that it is unmodified"
        elif hash_file(self.directory / name) not in checksums:
            reason = "it was modified after eafl-des wrote it"
        else:
            return
        raise InputError(f"{self.directory.absolute()} holds {name} already, and {reason}; {_FORCE_REMEDY}")

    def _build_manifest(self, checksums: dict[str, str | None], replaced_names: set[str]) -> Manifest:
        previous = Manifest.read_file(self.directory / self.manifest_name) or Manifest({})
        retained = {name: checksum for name, checksum in previous.checksums.items() if name not in replaced_names}
        return Manifest(retained | checksums, previous.format_version) if retained else Manifest(checksums)

    def _commit_files(self, new_directory: Path, old_directory: Path, known_checksums: _KnownChecksums) -> None:
        new_paths = filter(Path.is_file, new_directory.rglob("*"))
        new_names = sorted(path.relative_to(new_directory).as_posix() for path in new_paths)
        self._check_files(new_names, known_checksums)  # again, because a file may have changed during the work
        replaced_names = self._list_replaced_names(new_names, known_checksums)
        manifest = self._build_manifest({name: hash_file(new_directory / name) for name in new_names}, replaced_names)
        manifest.write_file(new_directory / self.manifest_name)
        for name in (*new_names, self.manifest_name):
            flush_file(new_directory / name)
        old_names = sorted(name for name in replaced_names if (self.directory / name).exists())
        _move_files(
            [(self.directory / name, old_directory / name) for name in old_names]
            + [(new_directory / name, self.directory / name) for name in (*new_names, self.manifest_name)]
        )
        for subdirectory in {(self.directory / name).parent for name in old_names} - {self.directory}:
            with suppress(OSError):
                subdirectory.rmdir()  # succeeds only if it is empty now


@dataclass
class OutputDirectory(OutputFiles):
    """A directory that holds one result and its manifest.json, such as a run.

    Every file of the previous result is replaced, whether or not it is in `names`. Any other file is a conflict;
    with `force` it is kept, unless the result has a file of that name.
    """

    manifest_name: str = field(default=MANIFEST_NAME, kw_only=True)

    def _list_replaced_names(self, names: Iterable[str], known_checksums: _KnownChecksums) -> set[str]:
        return {*names, *known_checksums}

    def _check_files(self, names: Iterable[str], known_checksums: _KnownChecksums) -> None:
        if Manifest.read_file(self.directory / self.manifest_name) is None:
            names = [*names, self.manifest_name]  # if it exists, another program wrote it
        super()._check_files(names, known_checksums)
        if not self.force:
            for name in _iter_file_names(self.directory):
                if name not in known_checksums and name != self.manifest_name:
                    self._check_unmodified(name, set())


def _iter_file_names(directory: Path) -> Iterator[str]:
    """Yield the relative POSIX paths of all files, except the metadata of eafl-des and of the operating system."""

    def is_content(name: str) -> bool:
        return not any(fnmatch(name, pattern) for pattern in _IGNORED_PATTERNS)

    for parent, directory_names, file_names in directory.walk():
        directory_names[:] = filter(is_content, directory_names)
        yield from ((parent / name).relative_to(directory).as_posix() for name in filter(is_content, file_names))


def _move_files(moves: list[tuple[Path, Path]]) -> None:
    """Perform the (source, target) moves in order. If one fails before the last is complete, reverse them all."""
    started_moves = []
    try:
        for source, target in moves:
            started_moves.append((source, target))
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
    except BaseException:
        if moves[-1][0].exists():
            for source, target in reversed(started_moves):
                if not source.exists():
                    target.replace(source)
        raise
