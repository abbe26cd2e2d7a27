"""Places a run's tasks in columns, each to the right of its parents."""

from collections import defaultdict
from statistics import fmean
from string import ascii_lowercase, ascii_uppercase, digits
from typing import NamedTuple

from milkrun.config.graph import Graph

# The least width holds a status and a duration.
_LEAST_WIDTH, _BOX_HEIGHT = 144, 48
_PADDING, _GAP, _ROW = 10, 26, 62
# The reader's font is not known, so these are the pixels of a wide one. Other scripts get the most.
_WIDEST_LETTER = 14.5
_LETTER_WIDTHS = {
    **dict.fromkeys(ascii_lowercase + digits, 9.3),
    **dict.fromkeys(ascii_uppercase, 11),
    **dict.fromkeys("fijlrtI_-", 6.5),
    **dict.fromkeys("mwMW", _WIDEST_LETTER),
}


class Box(NamedTuple):
    left: int
    top: int
    width: int


class Drawing(NamedTuple):
    width: int
    height: int
    boxes: dict[str, Box]
    edges: str
    box_height: int = _BOX_HEIGHT


def lay_out(graph: Graph) -> Drawing:
    depths: dict[str, int] = {}
    columns: dict[int, list[str]] = defaultdict(list)
    for task in graph.order():
        depths[task] = max((depths[parent] + 1 for parent in graph.parents[task]), default=0)
        columns[depths[task]].append(task)
    boxes: dict[str, Box] = {}
    left = 0
    for _, tasks in sorted(columns.items()):
        # In the order of their parents, so that few edges cross.
        tasks.sort(key=lambda task: fmean([boxes[parent].top for parent in graph.parents[task]] or [0]))
        width = max(_LEAST_WIDTH, *map(_width_for, tasks))
        boxes.update((task, Box(left, row * _ROW, width)) for row, task in enumerate(tasks))
        left += width + _GAP
    edges = "".join(_edge(boxes[parent], boxes[task]) for task in boxes for parent in graph.parents[task])
    height = max((box.top for box in boxes.values()), default=0) + _ROW
    return Drawing(max(left - _GAP, 0), height, boxes, edges)


def _width_for(name: str) -> int:
    return round(sum(_LETTER_WIDTHS.get(letter, _WIDEST_LETTER) for letter in name)) + 2 * _PADDING


def _edge(parent: Box, child: Box) -> str:
    x, y = parent.left + parent.width, parent.top + _BOX_HEIGHT // 2
    end_x, end_y = child.left, child.top + _BOX_HEIGHT // 2
    path = f"M{x} {y}"
    if end_x - x > _GAP:
        # It passes other columns in the lane between two rows, never behind a box.
        lane = parent.top + (_BOX_HEIGHT + _ROW) // 2
        path += f"{_bend(x, y, x + _GAP, lane)}H{end_x - _GAP}"
        x, y = end_x - _GAP, lane
    return f"{path}{_bend(x, y, end_x, end_y)}m-5-4 5 4-5 4"


def _bend(x: int, y: int, end_x: int, end_y: int) -> str:
    middle = (x + end_x) // 2
    return f"C{middle} {y} {middle} {end_y} {end_x} {end_y}"
