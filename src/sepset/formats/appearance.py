"""How GeNIe displays a network, as far as the explorer follows it."""

import re

from sepset.network.directed import DirectedNetwork

_INTERIOR_COLOUR = re.compile(r'<interior color="([0-9a-fA-F]{6})"')


def read_node_colours(network: DirectedNetwork) -> dict[str, str]:
    """The CSS colour of each declared node's icon. It is empty if all have the same one."""
    entries = network.metadata.get("xdsl", {}).items()
    matches = ((name, _INTERIOR_COLOUR.search(text)) for name, text in entries if name)
    colours = {name: f"#{match[1].lower()}" for name, match in matches if match}
    return colours if len({*colours.values()}) > 1 else {}


def format_description(network: DirectedNetwork) -> str:
    """GeNIe stores a line break in a comment as a backslash followed by n."""
    description = network.description
    return description.replace("\\n", "\n") if "xdsl" in network.metadata else description
