"""The order that a kernel's tokens give its effects, however they are joined and passed on."""

from __future__ import annotations

from collections.abc import Sequence

from tiletriton.diffing.graph import Node, Wait
from tiletriton.ir.core import Op, Value


class Tokens:
    def __init__(self) -> None:
        #: The tokens that each comes after, and whether they are of an earlier iteration.
        self._before: dict[Value, list[tuple[Value, bool]]] = {}
        self._nodes: dict[Op, Node] = {}
        self._last_print: Node | None = None

    def follow(self, token: Value, now: Sequence[Value], earlier: Sequence[Value] = ()) -> None:
        self._before[token] = [(x, False) for x in now] + [(x, True) for x in earlier]

    def add(self, op: Op, node: Node) -> None:
        self._nodes[op] = node
        for token in (value for value in op.results if value.is_token):
            self.follow(token, op.operands.get("token", ()))
        # Prints without tokens come in program order.
        if op.name == "print_tko" and not op.operands["token"]:
            node.waits.update([Wait(self._last_print, False)] if self._last_print else [])
            self._last_print = node

    def order(self) -> None:
        """Fill in what each effect waits for. Two weak loads can swap unnoticed."""
        for op, node in self._nodes.items():
            for token, is_earlier in self._reach(op.operands.get("token", ())).items():
                if token.op in self._nodes and not (op.is_weak_load and token.op.is_weak_load):
                    node.waits.add(Wait(self._nodes[token.op], is_earlier))

    def _reach(self, tokens: Sequence[Value]) -> dict[Value, bool]:
        reached: dict[Value, bool] = {}
        work = [(token, False) for token in tokens]
        while work:
            token, is_earlier = work.pop()
            if token not in reached or (reached[token] and not is_earlier):
                reached[token] = is_earlier
                work += ((x, is_earlier or crosses) for x, crosses in self._before.get(token, ()))
        return reached
