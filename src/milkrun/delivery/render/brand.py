"""What `brand` comes to: the same logo and colours for a mail, a PDF file and a workbook."""

import math
from pathlib import Path
from typing import NamedTuple

from milkrun.config.logo import Logo, read_logo
from milkrun.config.model.sheets import Brand
from milkrun.delivery.render.style import ACCENT, COLOURS, INK

MAIL_LOGO_BOX = (200, 48)
_WHITE = "#ffffff"
# Colours that are closer than this, in RGB, would pass for one series.
_DISTINCT = 70


class Look(NamedTuple):
    """Every colour is `#rrggbb`."""

    name: str | None = None
    logo: Logo | None = None
    accent: str = ACCENT
    footer: str | None = None

    @property
    def on_accent(self) -> str:
        """For text on the accent."""
        return _WHITE if contrast(_WHITE, self.accent) >= min(4.5, contrast(INK, self.accent)) else INK

    @property
    def accent_text(self) -> str:
        """The accent, darkened until text in it can be read on white."""
        return _darkened(self.accent, 4.5)

    @property
    def tint(self) -> str:
        """A pale ground, as for a KPI."""
        return mixed(_WHITE, self.accent_text, 0.07)

    @property
    def colours(self) -> tuple[str, ...]:
        """Of a chart's series: 24, the most that one has."""
        first = _darkened(self.accent, 1.5)
        nearest = min(COLOURS, key=lambda each: math.dist(_rgb(each), _rgb(first)))
        dropped = nearest if math.dist(_rgb(nearest), _rgb(first)) < _DISTINCT else COLOURS[0]
        base = [first, *(each for each in COLOURS if each != dropped)]
        return (*base, *(mixed(each, _WHITE, 0.5) for each in base), *(mixed(each, "#000000", 0.4) for each in base))


def look_of(brand: Brand, root: Path) -> Look:
    logo = read_logo(root, brand.logo) if brand.logo else None
    return Look(brand.name, logo, (brand.color or ACCENT).lower(), brand.footer)


def look_of_mails(brand: Brand, root: Path) -> Look:
    """Each mail carries the logo, so it has only the pixels that a dense screen shows."""
    look = look_of(brand, root)
    return look._replace(logo=look.logo and look.logo.shrunk(2 * MAIL_LOGO_BOX[0], 2 * MAIL_LOGO_BOX[1]))


def mixed(colour: str, other: str, share: float) -> str:
    """`share` is that of `other`."""
    return "#" + "".join(f"{round(a + (b - a) * share):02x}" for a, b in zip(_rgb(colour), _rgb(other), strict=True))


def contrast(colour: str, other: str) -> float:
    """As WCAG defines it: from 1 to 21."""
    darker, lighter = sorted(map(_luminance, (colour, other)))
    return (lighter + 0.05) / (darker + 0.05)


def text_on(fill: str) -> str:
    return Look(accent=fill).on_accent


def _darkened(colour: str, least: float) -> str:
    shades = (mixed(colour, "#000000", step / 20) for step in range(21))
    return next(shade for shade in shades if contrast(shade, _WHITE) >= least)


def _rgb(colour: str) -> bytes:
    return bytes.fromhex(colour[1:])


def _luminance(colour: str) -> float:
    linear = (each / 3294.6 if each <= 10 else ((each / 255 + 0.055) / 1.055) ** 2.4 for each in _rgb(colour))
    return float(sum(weight * each for weight, each in zip((0.2126, 0.7152, 0.0722), linear, strict=True)))
