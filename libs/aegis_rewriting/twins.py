"""A row kernel's statements, each written twice: for the row's body, and for the few elements of its edge.

The body's lanes count from its own start, so its code is the author's but for the masks and the addresses. The edge's
lanes hold true columns, so its code is the author's under other names. A reduction joins the two. In a loop along the
row the first trip takes the edge, so that no trip is empty and the first sees all that it saw before.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field

from aegis_rewriting.copying import Names, Rewrite, copied, lines, within
from aegis_rewriting.reading.algebra import Value
from aegis_rewriting.reading.modules import Placed, argument
from aegis_rewriting.reading.phrases import conjunction, phrases, spell, tight
from aegis_rewriting.reading.rows import SHAPED, Row, folds, lane_in
from aegis_rewriting.reading.walks import ONE, Walk

_JOINS = {"max": "maximum", "min": "minimum"}


class Unwritable(Exception):
    """The kernel has no words for something that its rewrite needs."""


@dataclass
class Twins:
    row: Row
    names: Names  # knows `head`, `body` and `edge`
    edge_lanes: int
    addresses: Mapping[ast.expr, str]  # the body's, where they are written anew
    _hoisted: dict[Placed, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._trace = self.row.kernel.trace
        self._module = self._trace.module
        self._folds = folds(self._trace)
        self._pointers = {argument(access.call, "pointer", 0) for access in self.row.walks}

    def written(self, statement: ast.stmt) -> str:
        """Raises Unwritable."""
        return copied(self._module, statement, self._both)

    def _both(self, node: Placed) -> str | None:
        if isinstance(node, ast.For) and node in self.row.loops:
            return self._loop(node)
        if isinstance(node, ast.stmt):
            return self._statement(node)
        if isinstance(node, ast.Call) and node in self._folds:
            return self._hoisted.get(node) or self._joined(node)
        return self._body(node, self._both)

    def _alone(self, node: Placed) -> str | None:
        return self._body(node, self._alone)

    def _statement(self, node: ast.stmt) -> str:
        """The edge comes first, since it may read a scalar that the body's statement replaces."""
        module, twinned, texts = self._module, self._has_lanes(node), []
        for fold in (fold for fold in self._folds if module.statement(fold) is node):
            if twinned or set(module.ancestors(fold)) & set(self._folds):
                name = self.names(f"{getattr(module.operands(fold)[0], 'id', 'row')}_{module.called(fold)}", fold)
                texts.append(f"{name} = {self._joined(fold)}")
                self._hoisted[fold] = name
        if twinned:
            texts.append(copied(module, node, self._edge))
        return lines(module, node, [*texts, within(module, node, self._both)])

    def _has_lanes(self, node: ast.stmt) -> bool:
        match node:
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                whole = self._value(value)
                ranks = {item.rank for item in whole.items or [whole]}
                if len(ranks) > 1:
                    raise Unwritable
                return bool(ranks.pop())
            case ast.AugAssign(target, _, value):
                return bool(self._value(target).rank or self._value(value).rank)
        return any(access.call is getattr(node, "value", None) for access in self.row.walks)

    def _joined(self, fold: ast.Call) -> str:
        body, edge = (within(self._module, fold, rewrite) for rewrite in (self._both, self._edge))
        join = _JOINS.get(self._module.called(fold))
        return f"{self._module.spell(join)}({body}, {edge})" if join else f"{body} + {edge}"

    def _loop(self, loop: ast.For) -> str:
        module, call, body = self._module, loop.iter, self.names("body")
        assert isinstance(call, ast.Call)
        bound, block = (self._spelt(value, loop, 0) for value in (self.row.walk.bound, self.row.walk.block))
        once = f"{module.spell('minimum')}({bound}, 1)"
        first, rest = [f"0, {once}, {block}", f"{block}, {body}, {block}"]
        if len(call.args) < 3 or self._value(call.args[2]) != self.row.walk.block:
            first, rest = once, f"1, {module.spell('cdiv')}({body}, {block})"
        rest = f"{module.code(call.func)}({', '.join([rest, *map(module.code, call.keywords)])})"
        texts = [
            "# The first trip takes the edge along.",
            within(module, loop, lambda node: f"range({first})" if node is call else self._both(node)),
            within(module, loop, lambda node: rest if node is call else self._alone(node)),
        ]
        return lines(module, loop, texts)

    def _body(self, node: Placed, rest: Rewrite) -> str | None:
        if not isinstance(node, ast.expr) or isinstance(getattr(node, "ctx", None), ast.Store):
            return None
        if node in self.addresses:
            return self.addresses[node]
        if walk := self._walk_tested(node):
            return f"{self._spelt(walk.index, node, 1)} < {self.names('body')}"
        value, head = self._value(node), self.names("head")
        if not (lane := lane_in(value)) or self._is_passed_on(node):
            return None
        # An index or a pointer ends here, and must be the true one.
        text, step = within(self._module, node, rest), value.coefficient(lane)
        moved = f"{text} + {head}" if step == ONE else f"{text} + {head} * {tight(self._spelt(step, node, 0))}"
        if node in self._pointers or not self._folds:
            return moved
        if all(walk.index != value for walk in self.row.walks.values()):
            raise Unwritable
        # The author counts on idle lanes lying past the bound, where they match no column.
        bound = self._spelt(self.row.walk.bound, node, 0)
        return f"{self._module.spell('where')}({text} < {self.names('body')}, {moved}, {bound})"

    def _is_passed_on(self, node: ast.expr) -> bool:
        """Whether the algebra still follows the index after this use of it."""
        match self._module.parents[node]:
            case ast.BinOp(op=op) | ast.AugAssign(op=op):
                return isinstance(op, ast.Add | ast.Sub | ast.Mult)
            case ast.Assign() | ast.AnnAssign() | ast.Tuple() | ast.UnaryOp(op=ast.USub()):
                return True
            case ast.Attribute(attr=attribute):
                return attribute in ("to", "cast", "dtype", "type")
            case ast.Call() as call:
                return self._module.called(call) in ("cast", "zeros_like")
        return False

    def _edge(self, node: Placed) -> str | None:
        module = self._module
        match node:
            case _ if node in self._hoisted:
                return self._hoisted[node]
            case ast.AugAssign(ast.Name(id=name) as target, op, value) if not self._value(target).rank:
                widened = ast.BinOp(ast.Name(name), op, ast.Name(tight(copied(module, value, self._edge))))
                return f"{self.names(f'{name}_edge')} = {ast.unparse(widened)}"
            case ast.Name(id=name, ctx=context) if isinstance(context, ast.Store) or self._value(node).rank:
                return self.names(f"{name}_edge")
            case ast.Call() if module.called(node) == "arange":
                return self.names("edge")
            case ast.Call() if module.called(node) in SHAPED and self._value(node).rank:
                shape = argument(node, "shape", 0)
                return within(module, node, lambda part: f"({self.edge_lanes},)" if part is shape else self._edge(part))
            case ast.Compare() if self.row.is_shared_out and (walk := self._walk_tested(node)):
                return conjunction([within(module, node, self._edge), f"{self._spelt(walk.offset, node, 0)} == 0"])
        return None

    def _walk_tested(self, node: ast.expr) -> Walk | None:
        found = (Walk.of(test) for test in self._value(node).tests if isinstance(node, ast.Compare))
        return next((walk for walk in found if walk in self.row.walks.values()), None)

    def _value(self, node: ast.expr) -> Value:
        return self._trace.value_of(node, self._module)

    def _spelt(self, value: Value, at: ast.AST, rank: int) -> str:
        if text := spell(value, phrases(self._trace.scopes[self._module.statement(at)], rank)):
            return text
        raise Unwritable
