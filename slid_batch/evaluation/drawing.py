"""What the studies' plots share. No pyplot, so no display and no global state."""

import io
import warnings

from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

# The strong colours first, and their pale twins only where ten are not enough.
COLOURS = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
_LONGEST_NAME = 24


def png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.set_dpi(110)
    with warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes; the tables have it whole.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        # `savefig` would draw it twice, the first time only to lay it out.
        FigureCanvasAgg(figure).print_png(file)
    return file.getvalue()


def literal(name: object) -> str:
    """Return a user's label short enough to draw, with no `$` to be read as mathematics."""
    text = str(name)
    short = text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"
    return short.replace("$", r"\$")
