"""Readable text for column names, in table headings and axis labels."""

_HEADING_WORDS = {
    "ci95": "95 % CI",
    "chi2": "\N{GREEK SMALL LETTER CHI}\N{SUPERSCRIPT TWO}",
    "r2": "R\N{SUPERSCRIPT TWO}",
    "holm": "(Holm)",
    "tukey": "(Tukey)",
    "ms": "(ms)",
    "hz": "(Hz)",
    "db": "(dB)",
    "kbps": "(kbit/s)",
    "mbps": "(Mbit/s)",
    "pct": "(%)",
    **{word: word.upper() for word in ("aic", "bic", "ci", "dmos", "jod", "mae", "mos", "pcc", "psnr", "rmse")},
    **{word: word.upper() for word in ("f", "sd", "se", "srocc", "ssim", "vmaf")},
}


def format_column_name(name: str) -> str:
    """Convert a name such as ``bitrate_kbps`` or ``ci_low`` to ``bitrate (kbit/s)`` or ``CI low``."""
    return " ".join(_HEADING_WORDS.get(word, word) for word in name.replace("_", " ").split())
