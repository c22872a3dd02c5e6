"""Model files: a zip archive of one JSON document and ``.npy`` arrays, with no pickle.

A model is a tree of frozen dataclasses marked with `register_stored_class`. Their tags and field names are the file
format, so adding or renaming one requires a new `FORMAT_VERSION`, and a default or a migration for older files.
"""

import dataclasses
import io
import json
import math
import os
import zipfile
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from qoelab._version import __version__
from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath, translate_read_errors, write_atomically

#: Format 2 added the field ``unit`` to ``feature``, whose default opens format 1.
FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 2**30
MAX_DOCUMENT_BYTES = 2**25

_DOCUMENT_NAME = "model.json"
#: The tags of the models of `predict`, `sem` and `physio`.
_MODEL_TAGS = frozenset({"regression", "sem", "physio-model"})
_READ_ADVICE = "Use a model file that qoelab saved, and copy it again if it was truncated."

_classes_by_tag: dict[str, type] = {}
_tags_by_class: dict[type, str] = {}


def register_stored_class[T](tag: str) -> Callable[[type[T]], type[T]]:
    """Allow a dataclass in model files under `tag`. Its ``__post_init__`` must check what its methods rely on."""

    def register(cls: type[T]) -> type[T]:
        _classes_by_tag[tag] = cls
        _tags_by_class[cls] = tag
        return cls

    return register


def check_stored_value(is_valid: object, description: str) -> None:
    """Raise `ValueError`, which `load_archive` reports as a corrupt file, unless `is_valid`."""
    if not is_valid:
        raise ValueError(f"inconsistent {description}")


def check_stored_array(array: Any, shape: tuple[int | None, ...], description: str, dtype: type = np.float64) -> None:
    """Raise `ValueError` unless `array` is finite and has `dtype` and `shape`, in which None allows any length."""
    check_stored_value(isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == len(shape), description)
    for expected_length, length in zip(shape, array.shape, strict=True):
        check_stored_value(expected_length in (None, length), description)
    check_stored_value(np.isfinite(array).all(), description)


def save_archive(model: object, path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Write a stored dataclass atomically. Equal models give identical bytes."""
    array_members: dict[str, bytes] = {}
    document = {
        "format": "qoelab",
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "model": _encode_value(model, array_members),
    }
    members = {_DOCUMENT_NAME: json.dumps(document, indent=1, allow_nan=False).encode(), **array_members}
    with write_atomically(path, inputs) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


def load_archive[T](path: FilePath, model_class: type[T]) -> T:
    """Read a model file, which must contain an instance of `model_class`."""
    with translate_read_errors(path, "a qoelab model", _READ_ADVICE), zipfile.ZipFile(path) as archive:
        document = _read_document(archive, path)
        # The classes of another area may not be registered, so its model is not decoded.
        is_other_kind = document["model"]["type"] in _MODEL_TAGS - {_tags_by_class[model_class]}
        model = None if is_other_kind else _decode_value(document["model"], archive, set(archive.namelist()))
    if not isinstance(model, model_class):
        raise InputError(f"{path} holds another kind of model than is needed here. {_READ_ADVICE}")
    return model


def resolve_model[T](source: object, model_class: type[T], load_model: Callable[[FilePath], T]) -> T:
    """Return the model that `source` denotes: a model, a result with a `model` attribute, or a path to load."""
    if isinstance(source, str | os.PathLike):
        return load_model(source)
    model = source if isinstance(source, model_class) else getattr(source, "model", None)
    if not isinstance(model, model_class):
        raise InputError(
            f"The model must be a Model, the result of fit() or the path of a model file, not {type(source).__name__}."
        )
    return model


def _read_document(archive: zipfile.ZipFile, path: FilePath) -> Any:
    unpacked_bytes = sum(member.file_size for member in archive.infolist())
    if unpacked_bytes > MAX_UNPACKED_BYTES or archive.getinfo(_DOCUMENT_NAME).file_size > MAX_DOCUMENT_BYTES:
        raise InputError(f"{path} unpacks to {unpacked_bytes:,} bytes, more than a model file may. {_READ_ADVICE}")
    document = json.loads(archive.read(_DOCUMENT_NAME))
    check_stored_value(document["format"] == "qoelab", "format name")
    if document["version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has model format {document['version']}, and this qoelab reads up to {FORMAT_VERSION}. "
            "Upgrade qoelab."
        )
    return document


def _encode_value(value: Any, array_members: dict[str, bytes]) -> object:
    """Convert `value` to JSON data, and add each array that it contains to `array_members`."""
    if isinstance(value, np.ndarray):
        member_name = f"{len(array_members)}.npy"
        buffer = io.BytesIO()
        np.save(buffer, np.asarray(value, value.dtype.newbyteorder("<"), order="C"), allow_pickle=False)
        array_members[member_name] = buffer.getvalue()
        return {"array": member_name}
    if type(value) in _tags_by_class:
        field_names = [field.name for field in dataclasses.fields(value) if field.metadata.get("stored", True)]
        fields = {name: _encode_value(getattr(value, name), array_members) for name in field_names}
        return {"type": _tags_by_class[type(value)], **fields}
    if isinstance(value, tuple):
        return [_encode_value(item, array_members) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode_value(value: Any, archive: zipfile.ZipFile, unread_members: set[str]) -> object:
    """Invert `_encode_value`. Each member may be read once, which bounds memory by the unpacked size."""
    if isinstance(value, list):
        return tuple(_decode_value(item, archive, unread_members) for item in value)
    if not isinstance(value, dict):
        check_stored_value(not isinstance(value, float) or math.isfinite(value), "number")
        return value
    if "array" in value:
        unread_members.remove(value["array"])
        with archive.open(value["array"]) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
        return np.asarray(array, array.dtype.newbyteorder("="), order="C")
    fields = {name: _decode_value(item, archive, unread_members) for name, item in value.items() if name != "type"}
    return _classes_by_tag[value["type"]](**fields)
