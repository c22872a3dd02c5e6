"""Checks of text files that make FFmpeg read other files."""

import re
from pathlib import Path

from qoelab.core.errors import InputError
from qoelab.core.io.files import translate_read_errors

_CONCAT_SUFFIXES = (".ffconcat", ".concat", ".txt")
_HLS_SIGNATURE = b"#EXTM3U"
_HLS_END_TAG = re.compile(r"^#EXT-X-ENDLIST", re.MULTILINE)
#: In a multivariant playlist: the line after a stream tag, and the URI attribute of a rendition.
_HLS_VARIANT = re.compile(r'^#EXT-X-STREAM-INF.*\n(?:#.*\n|\s*\n)*(.+)|^#EXT-X-MEDIA:.*?URI="(.+?)"', re.MULTILINE)
_DASH_ROOT = re.compile(rb"<MPD\b[^>]*")
_DASH_DYNAMIC_TYPE = re.compile(rb"""\btype\s*=\s*["']dynamic""")


def check_playlist(path: Path, head: bytes) -> None:
    """Refuse a list of files under the name of a video, and a live playlist, on which FFmpeg would wait.

    `head` is the start of the file.
    """
    if head.startswith(b"ffconcat version") and path.suffix.lower() not in _CONCAT_SUFFIXES:
        raise InputError(
            f"{path} is not a video but an ffconcat list of other files. To score the files that it lists, give it "
            "the extension .ffconcat."
        )
    if head.startswith(_HLS_SIGNATURE):
        _check_hls_playlist(path)
    elif head.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<") and (root := _DASH_ROOT.search(head)):
        _check_dash_manifest(path, root[0])


def _check_hls_playlist(path: Path) -> None:
    variant_names = [(stream or rendition).strip() for stream, rendition in _HLS_VARIANT.findall(_read_playlist(path))]
    # A variant that is not a local file is refused by FFmpeg's protocol whitelist.
    media_paths = [path.parent / name for name in variant_names if "://" not in name] if variant_names else [path]
    for media_path in media_paths:
        if media_path.is_file() and not _HLS_END_TAG.search(_read_playlist(media_path)):
            raise InputError(
                f"{media_path} is an unfinished playlist, as a live stream or a stopped recording leaves it. To score "
                "the segments that it lists, append the line #EXT-X-ENDLIST."
            )


def _read_playlist(path: Path) -> str:
    with translate_read_errors(path, "a playlist", "Check the file."):
        return path.read_text(encoding="utf-8", errors="surrogateescape")


def _check_dash_manifest(path: Path, root_tag: bytes) -> None:
    if path.suffix.lower() not in (".mpd", ".xml"):
        raise InputError(f"{path} is not a video but a DASH manifest. To score its segments, rename it to .mpd.")
    if _DASH_DYNAMIC_TYPE.search(root_tag):
        raise InputError(
            f'{path} is the manifest of a live stream (type="dynamic"). Finish the recording, or join its segments '
            "into one file."
        )
