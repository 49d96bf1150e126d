"""The one guard for every file that a command writes where people keep files of their own.

An input is never replaced. Any other file is replaced only if the same writer made it and nobody
has changed it since, or with `overwrite`. To know that, each output has a small record of its
writer and its checksum in the hidden folder `RECORDS`.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

from pydantic import ValidationError

from lensfinder.errors import InputError
from lensfinder.io.files import Folder, Location, fingerprint, replacing
from lensfinder.io.paths import find_input, folder_and_name, real_folder, require_writable
from lensfinder.records import Record

RECORDS = ".lensfinder"
_UNFINISHED = "unfinished"


class _Written(Record):
    writer: str
    checksums: tuple[str, ...]
    """Of the file and of the one before it, either of which an interrupted write may leave."""


@dataclass(frozen=True)
class Outputs:
    """What `writer` may write in `folder`. Names are relative, and a folder's ends in a slash."""

    folder: Folder
    writer: str
    overwrite: bool = False

    @classmethod
    def into(cls, folder: Location, writer: str, *, overwrite: bool = False) -> Self:
        return cls(real_folder(folder), writer, overwrite)

    @classmethod
    def beside(cls, file: Location, writer: str, *, overwrite: bool = False) -> tuple[Self, str]:
        """The guard of the folder that holds `file`, and the file's name in it."""
        folder, name = folder_and_name(file)
        return cls.into(folder, writer, overwrite=overwrite), name

    def check(self, names: Iterable[str], inputs: Iterable[Location | None] = ()) -> None:
        """Raise unless all of `names` may be written. Call it before the work begins.

        `inputs` are what the command reads, or what its run was made from: see `find_input`.
        """
        require_writable(self.folder)
        present = [name for name in names if self.folder.exists(name.rstrip("/"))]
        if present and (name := find_input(self.folder, present, inputs)):
            raise InputError(
                f"{self.folder}/{name} is an input or holds one, and inputs are never replaced. "
                "Write somewhere else."
            )
        for name in present:
            self._require_replaceable(name)

    def claim(
        self, marker: str, settings: str, names: Sequence[str], inputs: Iterable[Location | None]
    ) -> None:
        """Take the whole folder for a job that can resume, and keep its `settings` in `marker`.

        The folder must be empty, or have the same settings. Else, with `overwrite`, the job's
        `names` are deleted from it, so that it starts afresh.
        """
        require_writable(self.folder)
        stored = self.folder.read_if_present(marker)
        if stored == settings.encode():
            return
        others = [name for name in self.folder.names() if not name.startswith(".")]
        if others and not self.overwrite:
            held = others[0] if stored is None else "work with other options or data"
            resume = "" if stored is None else "Repeat its command to resume it. "
            raise InputError(
                f"{self.folder} already holds {held}. {resume}Give --out a new or empty folder, "
                "or add --overwrite."
            )
        self.check([marker, *names], inputs)
        for name in (marker, *names):
            self.remove(name)
        self.folder.write(marker, settings)

    def write(self, name: str, data: bytes | str) -> None:
        with self.open(name) as file:
            file.write(data.encode() if isinstance(data, str) else data)

    @contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        """A file that becomes `name` in one step when the block ends, unless that fails."""
        with replacing(f"{self.folder.url}/{name}") as file:
            yield file
            # Somebody may have typed into the old file while the work went on.
            self.check([name])
            file.seek(0)
            earlier = self._checksum(name) if self.folder.exists(name) else None
            self.record(name, _digest(file), *filter(None, [earlier]))

    @contextmanager
    def open_folder(self, name: str) -> Iterator[Folder]:
        """An empty folder that a library fills with the files of one output, such as Zarr's."""
        self.remove(name)
        self.record(name, _UNFINISHED)
        yield self.folder / name
        self.record(name)

    def remove(self, name: str) -> None:
        self.check([name])
        self.folder.remove(name.rstrip("/"))
        self.folder.remove(_record_name(name))

    def record(self, name: str, *checksums: str) -> None:
        """Note `name` as this writer's, with these contents or else with those it has now."""
        written = _Written(writer=self.writer, checksums=checksums or (self._checksum(name),))
        self.folder.write(_record_name(name), written.model_dump_json())

    def has_record(self, name: str) -> bool:
        return self._written(name) is not None

    def _written(self, name: str) -> _Written | None:
        with suppress(ValidationError):
            return _Written.model_validate_json(
                self.folder.read_if_present(_record_name(name)) or b""
            )
        return None

    def _require_replaceable(self, name: str) -> None:
        place = f"{self.folder}/{name.rstrip('/')}"
        if self.folder.fs.isdir(f"{self.folder.path}/{name.rstrip('/')}") != name.endswith("/"):
            kind = "a file" if name.endswith("/") else "a folder"
            raise InputError(f"{place} cannot be written: {kind} has that name.")
        if self.overwrite:
            return
        if (written := self._written(name)) is None:
            fault = "exists, and there is no record that this command wrote it"
        elif written.writer != self.writer:
            fault = "was written by another command, or for another run"
        elif _UNFINISHED in written.checksums or self._checksum(name) in written.checksums:
            return
        else:
            fault = "was edited after this command wrote it, and the changes would be lost"
        raise InputError(f"{place} {fault}. Move it away, or add --overwrite.")

    def _checksum(self, name: str) -> str:
        if name.endswith("/"):
            files = sorted((self.folder / name).sizes())
            return fingerprint([(file, self._checksum(name + file)) for file in files])
        try:
            with self.folder.fs.open(f"{self.folder.path}/{name}", "rb") as file:
                return _digest(file)
        except FileNotFoundError:  # a link that leads nowhere
            return ""


def _record_name(name: str) -> str:
    return f"{RECORDS}/{name.rstrip('/')}.written"


def _digest(file: Any) -> str:
    """As `files.checksum`, for a file of any size."""
    return hashlib.file_digest(file, "sha256").hexdigest()[:20]
