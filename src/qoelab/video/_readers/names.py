"""File names as they appear in results."""

from collections.abc import Sequence
from pathlib import PureWindowsPath

from qoelab.core.io.files import FilePath
from qoelab.core.messages import Message, join_messages


def escape_undecodable(text: FilePath) -> str:
    """Replace each byte of a file name that is not UTF-8 with an escape such as ``%E9``.

    Python represents such bytes as surrogates, which no table or JSON writer accepts. An escape keeps two such names
    distinct, and contains no backslash that could be read as a directory separator.
    """
    return "".join(f"%{ord(char) - 0xDC00:02X}" if "\udc80" <= char <= "\udcff" else char for char in str(text))


def escape_message(message: Message) -> Message:
    """Apply `escape_undecodable` to the text of `message`, retaining its parameter references."""
    parts = (escape_undecodable(part) if isinstance(part, str) else t"{part}" for part in message.parts)
    return join_messages(parts, separator="")


def shorten_paths(paths: Sequence[str]) -> list[str]:
    """Return the shortest of the stems, the file names and the whole paths that keeps `paths` distinct."""
    # PureWindowsPath splits at both kinds of separator.
    parsed_paths = [PureWindowsPath(path) for path in paths]
    for names in ([path.stem for path in parsed_paths], [path.name for path in parsed_paths]):
        if len(set(names)) == len(set(paths)):
            return names
    return list(paths)
