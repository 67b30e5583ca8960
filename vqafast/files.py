"""Reading users' files, and writing outputs that appear whole or not at all."""

import gzip
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

import msgspec

from vqafast.errors import VqaError

PathLike = str | os.PathLike[str]


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Reports a failure to read or parse as a fault of the file `name`."""
    try:
        yield
    except OSError as error:
        raise VqaError(f"{name}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise VqaError(
            f"{name}: byte {error.start} is not UTF-8; save the file as UTF-8"
        ) from error
    except (EOFError, RecursionError, zipfile.BadZipFile, zlib.error, msgspec.DecodeError) as error:
        raise VqaError(f"{name}: {error}") from error


def streams(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The name and bytes of a file, of what a .gz holds, or of each file in a .zip."""
    with reading(path):
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                for member in archive.infolist():
                    if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(
                        "."
                    ):
                        with archive.open(member) as stream:
                            yield f"{path}/{member.filename}", stream
        else:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                yield str(path), cast(IO[bytes], file)


def refuse_to_overwrite(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise VqaError(f"{path} already exists; remove it or choose another output")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A name beside `path` to write a file or folder under; it becomes `path` only on success."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield draft
        # Otherwise a power cut can leave the new name on unwritten contents.
        for written in [draft, *draft.rglob("*")]:
            _flush(written)
        draft.replace(path)
        _flush(path.parent)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    refuse_to_overwrite(path)
    with staged(path) as draft:
        draft.mkdir()
        yield draft


def write_json(path: Path, value: object, indent: int = -1) -> None:
    with staged(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(value), indent=indent) + b"\n")


def read_json(path: Path, kind: Any) -> Any:
    with reading(path):
        return msgspec.json.decode(path.read_bytes(), type=kind)


class _Versioned(msgspec.Struct):
    format_version: int


def check_format_version(name: object, header: bytes | str, supported: int) -> None:
    """Looks at the version alone, so that a newer layout is not reported as a malformed one."""
    with reading(name):
        version = msgspec.json.decode(header, type=_Versioned).format_version
    if version != supported:
        raise VqaError(
            f"{name} has format version {version}, and this vqafast reads version {supported}; "
            "upgrade vqafast"
        )
