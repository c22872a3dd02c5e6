"""File access with one clear error for each failure, and atomic output."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from string.templatelib import Template

from qoelab.core.errors import InputError

FilePath = str | os.PathLike[str]

_MAX_REASON_LENGTH = 200
#: chardet would name one of these for half of the Western European tables that have few accented letters.
_UNDETECTED_ENCODINGS = ("big5hkscs", "cp874", "tis-620")


@contextmanager
def translate_read_errors(source: FilePath, file_kind: str, advice: str | Template) -> Iterator[None]:
    """Convert any exception of the block to an `InputError` about `source`.

    Third-party parsers raise arbitrary exception types on a corrupt file. The block must therefore contain only the
    call that parses the file; a programming error in it would be reported as a fault of the file.
    """
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{source}: there is no such file. Check the name and the directory.") from None
    except IsADirectoryError:
        raise InputError(f"{source} is a directory. Name the file inside it.") from None
    except PermissionError:
        raise InputError(f"{source}: you have no permission to read it. Check its access rights.") from None
    except Exception as error:
        raise InputError(t"{source} cannot be read as {file_kind} ({_format_reason(error)}). {advice}") from error


@contextmanager
def translate_write_errors(destination: FilePath) -> Iterator[None]:
    """Convert an `OSError` of the block, such as a full disk, to an `InputError` about `destination`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"{destination} cannot be written ({_format_reason(error)}). Free some space, or choose another location."
        ) from error


def _format_reason(error: Exception) -> str:
    text = getattr(error, "strerror", None) or str(error)
    first_line = text.partition("\n")[0]
    return first_line[:_MAX_REASON_LENGTH].rstrip(".") or type(error).__name__


def get_file_signature(path: FilePath) -> tuple[int, ...]:
    """Return values that change whenever the file does, for use as a cache key."""
    with translate_read_errors(path, "a file", "Check its name."):
        status = Path(path).stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def check_output_path(path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Raise `InputError` if `path` is one of `inputs`, is not a regular file, or is in no writable directory."""
    target = Path(path)
    if target.exists() and any(Path(source).exists() and target.samefile(source) for source in inputs):
        raise InputError(f"{path} is also an input, and would be overwritten. Choose another name.")
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a directory or a device. Name a file to write.")
    if not target.parent.is_dir():
        raise InputError(f"{path}: the directory {target.parent} does not exist. Create it, or choose another.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"{path}: you have no permission to write in {target.parent}. Choose another directory.")


def check_output_directory(path: FilePath) -> None:
    """Raise `InputError` unless `path` is a writable directory or can be created as one."""
    candidates = (Path(path), *Path(path).absolute().parents)
    existing_ancestor = next(candidate for candidate in candidates if candidate.exists())
    if not existing_ancestor.is_dir() or not os.access(existing_ancestor, os.W_OK):
        raise InputError(
            f"{path} cannot be an output directory: {existing_ancestor} is a file, or is read-only. Choose another."
        )


def create_directory(path: FilePath) -> Path:
    """Create the directory `path` and its parents unless they exist."""
    directory = Path(path)
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The directory {path} cannot be created ({error.strerror}). Choose another name.") from error
    return directory


@contextmanager
def write_atomically(path: FilePath, inputs: Iterable[FilePath] = ()) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds. `inputs` are never overwritten."""
    check_output_path(path, inputs)
    target = Path(path).resolve()
    temporary_path = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with translate_write_errors(path):
            yield temporary_path
            if target.exists():
                temporary_path.chmod(target.stat().st_mode)
            temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: FilePath, text: str, inputs: Iterable[FilePath] = ()) -> None:
    """Write `text` atomically as UTF-8."""
    with write_atomically(path, inputs) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", errors="replace")


def decode_text(data: bytes, source: str, encoding: str | None) -> str:
    """Decode the content of the file `source`, by default in the encoding that chardet detects."""
    import chardet

    if not encoding:
        encoding = chardet.detect(
            data, max_bytes=len(data) + 1, prefer_superset=False, exclude_encodings=_UNDETECTED_ENCODINGS
        )["encoding"]
    if encoding is None:
        raise InputError(f"{source} is not text. Save it as plain text or CSV, or give it its proper extension.")
    return data.decode(encoding).removeprefix("\ufeff")
