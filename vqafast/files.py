"""Reading users' files, and writing outputs that appear whole or not at all."""

import codecs
import errno
import glob
import gzip
import io
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import msgspec
from isal import isal_zlib

from vqafast.console import console
from vqafast.errors import VqaError

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]
_HEAD_BYTES, _CHUNK_BYTES = 4096, 16 << 20
# Its stub calls the class an instance.
_ISAL_ERROR = cast(type[Exception], isal_zlib.error)


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Reports a failure to read or parse as a fault of the file `name`."""
    try:
        yield
    except OSError as error:
        raise VqaError(f"{name}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        text = error.object[max(0, error.start - 20) : error.start + 20]
        raise VqaError(f"{name}: {text!r} is not UTF-8; save the file as UTF-8") from error
    except RecursionError as error:
        raise VqaError(f"{name}: its values are nested too deeply") from error
    except (
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
        _ISAL_ERROR,
        msgspec.DecodeError,
    ) as error:
        raise VqaError(f"{name}: {error}") from error


def existing(paths: Paths) -> list[Path]:
    """Checked first, so that a mistyped last file does not wait behind an hour of reading."""
    listed = [paths] if isinstance(paths, str) or not isinstance(paths, Sequence) else paths
    if not listed:
        raise VqaError("no files were given")
    for path in listed:
        with reading(path):
            Path(path).stat()
    return [Path(path) for path in listed]


class Member(NamedTuple):
    """A file on disk, in a .gz or in a .zip."""

    name: str
    """Its whole path, for messages."""
    label: str
    """Its path within the folder or zip that was named."""
    is_packed: bool
    size: int
    """In bytes; for a .gz, before unpacking."""
    opener: Callable[[], Any]

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        with reading(self.name):
            try:
                stream = self.opener()
            except RuntimeError as error:  # A password, or a compression that zipfile lacks.
                raise VqaError(f"{self.name}: {error}; unpack the zip first") from error
            with stream:
                yield stream

    def head(self) -> bytes:
        with self.opened() as stream:
            return stream.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8)

    def read(self, most_bytes: int) -> bytes:
        content = io.BytesIO()
        with self.opened() as stream:
            while (size := max(self.size, content.tell())) <= most_bytes:
                if not content.write(stream.read(min(size + _HEAD_BYTES, _CHUNK_BYTES))):
                    return content.getvalue()
        raise VqaError(f"{self.name} is larger than the limit of {most_bytes >> 20:,} MB")


def members(path: Path) -> list[Member]:
    """The file itself, or the files in a folder or .zip, without the hidden ones."""
    with reading(path):
        if path.is_dir():
            return [_on_disk(file, file.relative_to(path)) for file in files_under(path)]
        if path.suffix.lower() != ".zip":
            return [_on_disk(path, Path(path.name))]
        archive = zipfile.ZipFile(path)
    return [
        Member(
            f"{path}/{label}", label, True, entry.file_size, partial(_open_entry, archive, entry)
        )
        for entry in archive.infolist()
        if not (label := entry.filename).endswith("/") and Path(label).name[:1] != "."
    ]


def _open_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    """Unpacking sets the pace of the official features, and ISA-L is twice as fast as zlib."""
    stream = archive.open(entry)
    if entry.compress_type == zipfile.ZIP_DEFLATED:
        vars(stream)["_decompressor"] = isal_zlib.decompressobj(-zlib.MAX_WBITS)
    return stream


def files_under(folder: Path) -> list[Path]:
    """Sorted, without the hidden ones. Linked folders are entered, each once."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        is_new = (real := os.path.realpath(parent)) not in seen
        seen.add(real)
        folders[:] = sorted(name for name in folders if is_new and name[0] != ".")
        found += [Path(parent, name) for name in names if is_new and name[0] != "."]
    return sorted(found)


def _on_disk(path: Path, label: Path) -> Member:
    with reading(path):
        size = path.stat().st_size
    if path.suffix.lower() == ".gz":
        return Member(str(path), str(label.with_suffix("")), True, size, partial(gzip.open, path))
    return Member(str(path), str(label), False, size, partial(path.open, "rb"))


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
    # A killed process cannot clear up, and its hidden draft may hold gigabytes.
    for other in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        console.print(f"{other} is unfinished; delete it unless another run is writing it")
    try:
        with staged(path) as draft:
            draft.mkdir()
            yield draft
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise VqaError(
            f"{path} was not written: {error.strerror}; free some space or choose another disk"
        ) from error


def write_json(path: Path, value: object, indent: int = -1) -> None:
    with staged(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(value), indent=indent) + b"\n")


def read_json(path: Path, kind: Any) -> Any:
    with reading(path):
        return msgspec.json.decode(path.read_bytes(), type=kind)


class _Versioned(msgspec.Struct):
    format_version: int


def check_format_version(name: object, header: bytes | str, newest: int) -> int:
    """Looks at the version alone, so that a newer layout is not reported as a malformed one."""
    with reading(name):
        version = msgspec.json.decode(header, type=_Versioned).format_version
    if not 1 <= version <= newest:
        raise VqaError(
            f"{name} has format version {version}, and this vqafast reads up to version {newest}; "
            "upgrade vqafast"
        )
    return version
