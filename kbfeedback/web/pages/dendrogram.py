"""Laying out an entity's tree as a dendrogram. Lengths are in pixels."""

from typing import NamedTuple

from kbfeedback.kb.schemas.profiles import TreeNode

ROW_HEIGHT = 26
WIDTH = 150
MARGIN = 6
MIN_LEVEL_COUNT = 4
MAX_ROWS = 40
"""A larger tree is expanded only this far, and as far as it takes to show all its corrections."""


class DendrogramLayout(NamedTuple):
    """The visible leaves from top to bottom, and the SVG `path` that connects them."""

    rows: list[TreeNode]
    path: str
    height: int


def compute_layout(root: TreeNode) -> DendrogramLayout:
    """Return the layout of the tree under `root`."""
    nodes = [root]
    for node in nodes:  # breadth first
        nodes += node.children
    inner_nodes = [node for node in nodes if node.children]
    expanded_ids = {id(node) for node in inner_nodes[: MAX_ROWS - 1]}
    for node in reversed(inner_nodes):
        if any(child.feedback or id(child) in expanded_ids for child in node.children):
            expanded_ids.add(id(node))

    rows, stack = [], [root]
    while stack:
        node = stack.pop()
        if id(node) in expanded_ids:
            stack += reversed(node.children)
        else:
            rows.append(node)

    levels = {id(node): 0 for node in rows}
    y_positions = {id(node): ROW_HEIGHT * (index + 0.5) for index, node in enumerate(rows)}
    expanded_nodes = [node for node in reversed(inner_nodes) if id(node) in expanded_ids]
    for node in expanded_nodes:
        upper, lower = map(id, node.children)
        levels[id(node)] = max(levels[upper], levels[lower]) + 1
        y_positions[id(node)] = (y_positions[upper] + y_positions[lower]) / 2
    level_width = (WIDTH - MARGIN) / max(levels[id(root)], MIN_LEVEL_COUNT)
    x_positions = {node_id: WIDTH - level * level_width for node_id, level in levels.items()}

    segments = []
    for node in expanded_nodes:
        upper, lower = map(id, node.children)
        segments.append(
            f"M{x_positions[upper]:.1f} {y_positions[upper]:.1f}H{x_positions[id(node)]:.1f}"
            f"V{y_positions[lower]:.1f}H{x_positions[lower]:.1f}"
        )
    return DendrogramLayout(rows, "".join(segments), ROW_HEIGHT * len(rows))
