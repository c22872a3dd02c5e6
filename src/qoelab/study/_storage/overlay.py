"""Renders the instruction of a generated trap trial."""

import unicodedata
from importlib.metadata import distribution

from PIL import Image, ImageDraw, ImageFont, features

from qoelab.core.errors import InputError

_FONT_PATH = "matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"
_REFERENCE_FONT_SIZE = 100
#: The text fills at most these fractions of the picture's width and height.
_MAX_WIDTH_FRACTION = 0.9
_MAX_HEIGHT_FRACTION = 0.1
_BACKGROUND_LEVEL = 32
_TEXT_LEVEL = 230


def render_caption(text: str, picture_size: tuple[int, int]) -> Image.Image:
    """Render `text` on a gray band that is as wide as the picture."""
    from matplotlib.ft2font import FT2Font

    font_path = str(distribution("matplotlib").locate_file(_FONT_PATH))
    glyphs = FT2Font(font_path).get_charmap()
    if any(ord(character) not in glyphs for character in text):
        raise InputError(f"The built-in font cannot draw the trap's text {text!r}. Give the trap its own files.")
    is_right_to_left = any(unicodedata.bidirectional(character) in ("R", "AL") for character in text)
    if is_right_to_left and not features.check_feature("raqm"):  # Pillow's basic layout would reverse the letters
        raise InputError(
            f"The trap's text {text!r} runs from right to left, which needs the FriBiDi library. Install it, or give "
            "the trap its own files."
        )
    width, height = picture_size
    font = ImageFont.truetype(font_path, _REFERENCE_FONT_SIZE)
    fitting_size = _REFERENCE_FONT_SIZE * _MAX_WIDTH_FRACTION * width / max(font.getlength(text), 1)
    font_size = max(1, int(min(fitting_size, _MAX_HEIGHT_FRACTION * height)))
    band = Image.new("L", (width, min(3 * font_size, height)), _BACKGROUND_LEVEL)
    center = (band.width / 2, band.height / 2)
    ImageDraw.Draw(band).text(center, text, _TEXT_LEVEL, font.font_variant(size=font_size), anchor="mm")
    return band
