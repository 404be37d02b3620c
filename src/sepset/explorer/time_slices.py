"""A dynamic network's variables by slice, and a layout with the slices from left to right."""

from collections.abc import Iterable, Mapping

import numpy as np

from sepset.formats.writer_output import AnyNetwork
from sepset.model.variable_index import name_instance
from sepset.pictures.geometry import Box, Size
from sepset.pictures.layout import compute_layout
from sepset.pictures.networks import build_network_scene
from sepset.pictures.scene import Vertex

_SLICE_GAP, _SLICE_PADDING, _CAPTION_HEIGHT = 64.0, 12.0, 14.0


def list_series(network: AnyNetwork) -> dict[str, list[int]]:
    """For each variable of a slice, its index in every slice. Empty unless `network` is dynamic."""
    if (structure := network.time_structure) is None:
        return {}
    series = {}
    for template, *_ in structure.temporal:
        indices, shape = network.variable_index.groups[template.node.name]
        time_axis = [*template.plates].index(structure.plate)
        grid = np.moveaxis(np.reshape(indices, shape), time_axis, -1)
        for others in np.ndindex(grid.shape[:-1]):
            series[name_instance(template.node.name, others)] = grid[others].tolist()
    return series


def place_slices(network: AnyNetwork, sizes: Mapping[str, Size]) -> dict[str, Box]:
    """Repeat the layout of one slice, with static nodes to the left and terminal ones to the right.

    The cost of the layout algorithm is then independent of the number of slices.
    """
    structure, index = network.time_structure, network.variable_index
    assert structure is not None
    slices = _list_slices(network)
    static, terminal = (
        index.get_names(index.expand([item.template.node.name for item in declarations]))
        for declarations in (structure.static, structure.terminal)
    )
    # An instance's name, and so its card, is widest in the last slice.
    template = _place_group(network, slices[-1], sizes)
    columns = [
        (static, _place_group(network, static, sizes)),
        *((names, template) for names in slices),
        (terminal, _place_group(network, terminal, sizes)),
    ]
    boxes, left = {}, 0.0
    for names, group in columns:
        if group:
            bounds = _find_bounds(group)
            for name, box in zip(names, group, strict=True):
                x, y = box.centre
                boxes[name] = Box.from_centre((left + x - bounds.x, y - bounds.y), sizes[name])
            left += bounds.width + _SLICE_GAP
    return {name: boxes[name] for name in network}


def frame_slices(network: AnyNetwork, boxes: Mapping[str, Box]) -> tuple[tuple[str, Box], ...]:
    """A captioned box around each slice."""
    assert network.time_structure is not None
    frames = []
    for index, names in enumerate(_list_slices(network)):
        box = _find_bounds(boxes[name] for name in names).add_margin(_SLICE_PADDING)
        caption = f"{network.time_structure.plate} = {index}"
        frames.append((caption, box._replace(height=box.height + _CAPTION_HEIGHT)))
    return tuple(frames)


def _list_slices(network: AnyNetwork) -> list[tuple[str, ...]]:
    slices = zip(*list_series(network).values(), strict=True)
    return [*map(network.variable_index.get_names, slices)]


def _place_group(
    network: AnyNetwork, names: tuple[str, ...], sizes: Mapping[str, Size]
) -> list[Box]:
    if not names:
        return []
    scene = build_network_scene(network, [Vertex(name, sizes[name]) for name in names])
    vertices = [vertex._replace(plates=()) for vertex in scene.vertices]
    boxes = compute_layout(scene._replace(vertices=vertices)).boxes
    return [boxes[name] for name in names]


def _find_bounds(boxes: Iterable[Box]) -> Box:
    return Box.from_points(corner for box in boxes for corner in box.corners)
