"""The picture that `brand` names."""

import hashlib
import io
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from milkrun.config.project_files import read_project_file
from milkrun.core.errors import MilkrunError

# Every mail and file carries it.
LARGEST_LOGO, _MOST_PIXELS = 1_000_000, 25_000_000


class Logo(NamedTuple):
    content: bytes
    type: Literal["png", "jpeg"]
    # In pixels.
    width: int
    height: int
    sha256: str

    def fitted(self, width: float, height: float) -> tuple[float, float]:
        """Its largest size within a box."""
        scale = min(width / self.width, height / self.height)
        return self.width * scale, self.height * scale

    def shrunk(self, width: int, height: int) -> "Logo":
        """With no more pixels than the box has, if that makes a smaller file."""
        from PIL import Image

        if self.width <= width and self.height <= height:
            return self
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(self.content)) as image:
            if image.mode.startswith("I"):  # Pillow cannot scale 16 bits of gray.
                return self
            # A picture with a palette would be scaled without smoothing.
            small = image.convert("RGBA") if image.mode in ("P", "1") or "transparency" in image.info else image.copy()
            small.thumbnail((width, height), Image.Resampling.LANCZOS)
            kept = {key: image.info[key] for key in ("icc_profile", "exif") if image.info.get(key)}
            small.save(file := io.BytesIO(), self.type, optimize=True, quality=85, **kept)
        return _decoded(file.getvalue(), "") if file.tell() < len(self.content) else self


def read_logo(root: Path, name: str) -> Logo:
    try:
        return _decoded(read_project_file(root, name, LARGEST_LOGO), name)
    except MilkrunError as error:
        raise MilkrunError(f'the "logo" of "brand": {error}') from None


@lru_cache(maxsize=2)
def _decoded(content: bytes, name: str) -> Logo:
    from PIL import Image

    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(content), formats=("PNG", "JPEG")) as image,
        ):
            if image.width * image.height > _MOST_PIXELS:
                raise Image.DecompressionBombError
            image.load()
            digest = hashlib.sha256(content).hexdigest()
            return Logo(content, "png" if image.format == "PNG" else "jpeg", image.width, image.height, digest)
    except Image.DecompressionBombError:
        raise MilkrunError(f'"{name}" has over {_MOST_PIXELS:,} pixels; scale it to a width of about 600') from None
    except (OSError, SyntaxError, ValueError):
        raise MilkrunError(f'"{name}" is no PNG or JPEG picture, or is damaged; save it as PNG') from None
