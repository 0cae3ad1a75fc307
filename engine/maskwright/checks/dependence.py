"""What an access's lanes depend on."""

from maskwright.ir.nodes import Access, Node, reachable


def controls(access: Access) -> list[Node]:
    """What decides whether, where and how often it touches memory."""
    return [*access.inputs, *(node for loop in access.loops for node in loop.controls)]


def depends_on_data(*nodes: Node) -> bool:
    return any(node.op in ("load", "atomic") for node in reachable(nodes))
