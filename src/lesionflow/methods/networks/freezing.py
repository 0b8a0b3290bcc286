"""Cutting a network where its frozen layers end, so that they are computed only once."""

from collections.abc import Collection, Sequence
from typing import Any

from torch import fx, nn


def freeze(network: nn.Module, trained: Collection[str]) -> None:
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name in trained)


class _Tracer(fx.Tracer):
    """Looks only inside modules that are partly frozen."""

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return len({parameter.requires_grad for parameter in module.parameters()}) < 2


def _varies(network: nn.Module, node: fx.Node) -> bool:
    if node.op == "call_module":
        module = network.get_submodule(str(node.target))
        dropping = isinstance(module, nn.Dropout) and module.p > 0
        return dropping or any(parameter.requires_grad for parameter in module.parameters())
    named = dict(network.named_parameters()) if node.op == "get_attr" else {}
    return node.op == "output" or (node.target in named and named[node.target].requires_grad)


def _module(network: nn.Module, given: Sequence[fx.Node], nodes: Sequence[fx.Node]) -> Any:
    graph = fx.Graph()
    copies = {node: graph.placeholder(node.name) for node in given}
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    if nodes[-1].op != "output":
        graph.output(copies[nodes[-1]])
    return fx.GraphModule(network, graph)


def split_frozen(network: nn.Module) -> tuple[nn.Module | None, nn.Module]:
    """The frozen layers, if any come first, and the rest. Both share the network's parameters."""
    try:
        nodes = list(_Tracer().trace(network).nodes)
    except (ValueError, TypeError, RuntimeError):  # its path depends on its input's values
        return None, network
    first = next(position for position, node in enumerate(nodes) if _varies(network, node))
    if not any(node.op == "call_module" for node in nodes[:first]):  # not worth the memory
        return None, network
    # The cut goes at the last place where a single value carries everything, as between blocks.
    for cut in range(first, 1, -1):
        before = set(nodes[:cut])
        crossing = [node for node in nodes[:cut] if not before.issuperset(node.users)]
        if crossing == [nodes[cut - 1]]:
            return _module(network, [], nodes[:cut]), _module(network, crossing, nodes[cut:])
    return None, network
