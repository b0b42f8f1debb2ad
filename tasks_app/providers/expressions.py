"""JMESPath, with the mistakes that would silently give null refused when a definition is saved."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Annotated, Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter
from pydantic import AfterValidator, Field

from tasks_app.common.jmes import OPTIONS, Functions
from tasks_app.common.jsontext import map_text

TASK_NAMES = frozenset({"key", "id", "workload", "kept", "hook_url"})
REPLY_NAMES = TASK_NAMES | {"code", "headers", "body", "text"}
LIST_NAMES = frozenset({"page", "offset", "cursor", "ids"})
SECRET = "{secret}"

# Nodes whose later children are evaluated on the value of the first.
_CHAINS = {"subexpression", "index_expression", "projection", "value_projection", "filter_projection", "flatten"}
_INTERPRETER = TreeInterpreter(OPTIONS)

Node = dict[str, Any]


class ExpressionFailed(Exception):
    """An expression cannot be evaluated. The message holds no value, which could be part of an input or a reply."""


@lru_cache(maxsize=2048)
def _tree(expression: str) -> Any:
    return jmespath.compile(expression).parsed


def evaluate(expression: str, scope: dict[str, Any], secret: str | None = None) -> Any:
    """Evaluates an expression. A `secret` goes into its own literals only, so no value in the scope can ask for it."""
    tree = _tree(expression)
    if secret is not None and SECRET in expression:
        tree = _with_secret(tree, secret)
    try:
        return _INTERPRETER.visit(tree, scope)
    except (JMESPathError, TypeError, ValueError, ArithmeticError) as error:
        function = getattr(error, "function_name", None)
        cause = f"{function}() was given the wrong type" if function else "its values have the wrong types"
        raise ExpressionFailed(f"`{expression}` cannot be worked out: {cause}") from None


def _with_secret(node: Node, secret: str) -> Node:
    if node["type"] == "literal":
        return node | {"value": map_text(node["value"], lambda text: text.replace(SECRET, secret))}
    children = [_with_secret(child, secret) if isinstance(child, dict) else child for child in node["children"]]
    return node | {"children": children}


def is_true(expression: str | None, scope: dict[str, Any]) -> bool:
    """Whether an optional expression gives something that is not null, false, zero or empty."""
    return bool(value_or_none(expression, scope))


def value_or_none(expression: str | None, scope: dict[str, Any]) -> Any:
    """Evaluates an optional expression. One that is missing or that fails gives None."""
    try:
        return evaluate(expression, scope) if expression else None
    except ExpressionFailed:
        return None


def names_used(expression: str) -> set[str]:
    return set(_root_names(_tree(expression)))


def check(expression: str, names: frozenset[str]) -> str:
    """Returns the expression trimmed, or raises ValueError. `names` are those that its scope will have."""
    expression = expression.strip()
    try:
        tree = _tree(expression)
    except (JMESPathError, RecursionError) as error:
        raise ValueError(f"is not valid JMESPath: {' '.join(str(error).split())[:200]}") from None
    for node in _nodes(tree):
        if node["type"] in _CHAINS and node["children"][0]["type"] == "not_expression":
            raise ValueError("JMESPath reads !a.b as (!a).b, which is always null: write !(a.b)")
        if node["type"] == "function_expression":
            _check_call(node["value"], len(node["children"]))
    if unknown := sorted(set(_root_names(tree)) - names):
        raise ValueError(f"`{unknown[0]}` is always null here: start from one of {', '.join(sorted(names))}")
    return expression


def _check_call(name: str, arguments: int) -> None:
    function = Functions.FUNCTION_TABLE.get(name)
    if function is None:
        raise ValueError(f"JMESPath has no function {name}()")
    wanted = function["signature"]
    too_many = arguments > len(wanted) and not wanted[-1].get("variadic")
    if too_many or arguments < len(wanted):
        raise ValueError(f"{name}() takes {len(wanted)} arguments, not {arguments}")


def _children(node: Node) -> list[Node]:
    return [child for child in node["children"] if isinstance(child, dict)]


def _nodes(node: Node) -> Iterator[Node]:
    yield node
    for child in _children(node):
        yield from _nodes(child)


def _root_names(node: Node) -> Iterator[str]:
    """The names that an expression looks up in its scope: `body` in `body.status`."""
    if node["type"] == "field":
        yield node["value"]
    elif node["type"] != "expref":
        children = _children(node)
        if node["type"] in _CHAINS | {"pipe"}:
            children = children[:1]
        for child in children:
            yield from _root_names(child)


_Text = Annotated[str, Field(max_length=2000)]
TaskExpression = Annotated[_Text, AfterValidator(partial(check, names=TASK_NAMES))]
InputExpression = Annotated[_Text, AfterValidator(partial(check, names=TASK_NAMES | {"input"}))]
ReplyExpression = Annotated[_Text, AfterValidator(partial(check, names=REPLY_NAMES))]
ResultExpression = Annotated[_Text, AfterValidator(partial(check, names=TASK_NAMES | {"result"}))]
ErrorExpression = Annotated[_Text, AfterValidator(partial(check, names=TASK_NAMES | {"error"}))]
ListExpression = Annotated[_Text, AfterValidator(partial(check, names=LIST_NAMES))]
