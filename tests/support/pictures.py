"""Makes and measures small pictures."""

import io

from PIL import Image

FIRST_COLOUR, SECOND_COLOUR = (0x1D, 0x5F, 0xB8), (0xE8, 0x83, 0x3A)


def picture(colour="red", size=(300, 60), kind="PNG"):
    buffer = io.BytesIO()
    Image.new("RGB", size, colour).save(buffer, kind)
    return buffer.getvalue()


def pixels(png, colour):
    return sum(number for number, found in Image.open(io.BytesIO(png)).getcolors(1 << 20) if found == colour)
