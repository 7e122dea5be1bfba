"""Splits each Python name into the separate variables that it stands for.

A web is a set of assignments that reach common reads. A name reused for something else, as `j`
often is, has several webs, and each gets its own type and role.
"""

import ast
from collections.abc import Hashable, Iterable, Sequence

# For each name, the assignments that may have set it. The name itself stands for whatever it held
# on entry. None is a point that control never reaches.
Reaching = dict[str, frozenset[Hashable]] | None


class LiveRanges:
    def __init__(self, body: Sequence[ast.AST]) -> None:
        self.sources: dict[ast.Name, frozenset[Hashable]] = {}
        self._assignments: set[ast.Name] = set()
        self._parent: dict[Hashable, Hashable] = {}
        self._jumps: list[dict[type, Reaching]] = [{}]
        self.shared: dict[str, Hashable] = {}
        self.end = self._block(body, {})

    def share(self, name: str, is_parameter: bool) -> None:
        """Make one web of a name, since a nested function may read it at any time."""
        mentions: list[Hashable] = [node for node in self._assignments if node.id == name]
        live_ranges = {self.of(mention) for mention in mentions + [name] * is_parameter}
        if live_ranges:
            self.shared[name] = root = live_ranges.pop()
            self._parent |= dict.fromkeys(live_ranges, root)

    def of(self, mention: Hashable) -> Hashable:
        """The web of a name node, or of a name's value on entry."""
        while mention in self._parent:
            mention = self._parent[mention]
        return mention

    def assignments(self, mention: Hashable) -> list[ast.Name]:
        return [node for node in self._assignments if self.of(node) == self.of(mention)]

    def read_on_entry(self) -> dict[str, ast.Name]:
        """For each name whose value on entry may be read, the first such read."""
        return {node.id: node for node, found in reversed(self.sources.items()) if node.id in found}

    def _block(self, body: Iterable[ast.AST], state: Reaching) -> Reaching:
        for node in body:
            state = self._visit(node, state)
        return state

    def _visit(self, node: ast.AST, state: Reaching) -> Reaching:
        if state is None:
            return None
        match node:
            case ast.Name(name, ast.Store()):
                self._assignments.add(node)
                return {**state, name: frozenset([node])}
            case ast.Name():
                self._read(node, state)
                return state
            case ast.Assign(targets, value):
                return self._block([value, *targets], state)
            case ast.AnnAssign(target, _, value) | ast.NamedExpr(target, value):
                return self._block([value, target], state) if value else state
            case ast.AugAssign(target, _, value):
                if isinstance(target, ast.Name):
                    self._read(target, state)
                return self._block([value, target], state)
            case ast.If(test, body, orelse):
                state = self._visit(test, state)
                return _merge(self._block(body, state), self._block(orelse, state))
            case ast.For() | ast.While():
                return self._loop(node, state)
            case ast.Break() | ast.Continue():
                self._jumps[-1][type(node)] = _merge(self._jumps[-1].get(type(node)), state)
                return None
            case ast.Return() | ast.Raise():
                self._block(ast.iter_child_nodes(node), state)
                return None
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                parts = [part for each in node.generators for part in (each.iter, each.target)]
                self._block([*parts, *ast.iter_child_nodes(node)], state)
                return state
        # Any part of another construct, such as `try`, may be skipped.
        for child in ast.iter_child_nodes(node):
            after = self._visit(child, state)
            state = after if isinstance(node, ast.Tuple | ast.List) else _merge(state, after)
        return state

    def _read(self, node: ast.Name, state: dict[str, frozenset[Hashable]]) -> None:
        self.sources[node] = state.get(node.id, frozenset([node.id]))
        for source in self.sources[node]:
            if self.of(source) != self.of(node):
                self._parent[self.of(node)] = self.of(source)

    def _loop(self, node: ast.For | ast.While, state: Reaching) -> Reaching:
        if isinstance(node, ast.For):
            state = self._visit(node.iter, state)
        head = node.target if isinstance(node, ast.For) else node.test
        self._jumps.append({})
        while True:
            end = self._block([head, *node.body], state)
            widened = _merge(state, _merge(end, self._jumps[-1].get(ast.Continue)))
            if widened == state:
                break
            state = widened
        jumps = self._jumps.pop()
        broken, last = jumps.get(ast.Break), _merge(end, jumps.get(ast.Continue))
        if state and last and _surely_runs(node):
            name = getattr(head, "id", "")
            state = last | {name: state[name]} if name in state else state
        endless = isinstance(head, ast.Constant) and head.value
        return _merge(None if endless else self._block(node.orelse, state), broken)


def _surely_runs(loop: ast.For | ast.While) -> bool:
    match loop:
        case ast.For(_, ast.Call(ast.Name("range"), [ast.Constant(int(count))])):
            return count > 0
    return False


def _merge(one: Reaching, other: Reaching) -> Reaching:
    if one is None or other is None or one is other:
        return other if one is None else one
    return {
        name: one.get(name, frozenset([name])) | other.get(name, frozenset([name]))
        for name in one.keys() | other.keys()
    }
