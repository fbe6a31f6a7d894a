"""The routes of an app and its mounted apps, indexed to tell which one the router would pick.

The index only narrows the candidates. Each route's own `matches` method makes the final decision.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TypeGuard

from fastapi.applications import FastAPI
from fastapi.routing import APIRoute
from starlette.convertors import FloatConvertor, IntegerConvertor, StringConvertor, UUIDConvertor
from starlette.routing import BaseRoute, Match, Mount, Route, WebSocketRoute
from starlette.types import Scope

from ..compat import fastapi as fastapi_compat

_SINGLE_SEGMENT_CONVERTORS = (StringConvertor, IntegerConvertor, FloatConvertor, UUIDConvertor)
_by_order = attrgetter("order")


@dataclass(eq=False)
class RouteNode:
    """A route at its position in the app. An app that is mounted twice has two nodes for each route."""

    route: BaseRoute
    table: RouteTable
    order: int
    # What the router adds to the scope of a request that reaches this route.
    routed_scope: Scope
    mounted: RouteTable | None = None

    @property
    def template(self) -> str:
        """The path from the root app, with converters: `/shop/orders/{id:int}`."""
        return self.table.prefix + str(getattr(self.route, "path", ""))


@dataclass
class _Branch:
    """A node in the tree of path segments."""

    literal: dict[str, _Branch] = field(default_factory=dict)
    variable: _Branch | None = None
    ends_here: list[RouteNode] = field(default_factory=list)
    matches_any_rest: list[RouteNode] = field(default_factory=list)


class RouteTable:
    """The routes of one FastAPI app, in the router's order."""

    def __init__(self, app: FastAPI, mount: RouteNode | None = None) -> None:
        self.app = app
        self.mount = mount
        self.prefix: str = mount.template if mount else ""
        # The tables from the root app's down to this table.
        self.tables_from_root: tuple[RouteTable, ...] = (*mount.table.tables_from_root, self) if mount else (self,)
        self.nodes: list[RouteNode] = []
        self._root = _Branch()
        self._has_custom_routers = fastapi_compat.has_router_with_own_matches(app.routes)
        for order, (route, routed_scope) in enumerate(fastapi_compat.flat_routes(app)):
            if isinstance(route, WebSocketRoute):
                continue
            node = RouteNode(route, self, order, routed_scope)
            inner = fastapi_inside(route.app) if isinstance(route, Mount) else None
            if inner and all(inner is not table.app for table in self.tables_from_root):
                node.mounted = RouteTable(inner, node)
            self.nodes.append(node)
            self._index(node)

    def walk(self) -> Iterator[RouteNode]:
        for node in self.nodes:
            yield node
            if node.mounted:
                yield from node.mounted.walk()

    def resolve(self, scope: Scope) -> RouteNode | None:
        """The node that fully matches this request, including nodes of mounted FastAPI apps."""
        candidates = self._candidates(fastapi_compat.get_route_path(scope))
        if self._has_custom_routers:
            picked = fastapi_compat.picked_route(self.app, scope)
            candidates = [node for node in candidates if node.routed_scope["route"] is picked]
        for node in candidates:
            try:
                match, child_scope = node.route.matches(scope)
            except ValueError:  # A converter rejected a value that its pattern matched.
                return None
            if match is not Match.FULL:
                continue
            if node.mounted is None:
                return node
            inner = {**scope, **child_scope}
            inner["root_path"] = node.mounted.app.root_path or inner["root_path"]
            return node.mounted.resolve(inner)
        return None

    def is_always_matched(self, node: RouteNode, method: str) -> bool:
        """Whether the router picks this node for every path that fits its template, so calls can skip `resolve`."""
        if self.mount or self._has_custom_routers or not _has_default_matching(node.route):
            return False
        pattern = fastapi_compat.pattern_of(node.route)
        has_default_regex = pattern.regex == fastapi_compat.compile_path(node.template)[0]
        if not has_default_regex or any(
            type(convertor) is not StringConvertor for convertor in pattern.convertors.values()
        ):
            return False
        for other in self._overlapping(pattern.template):
            if other.order >= node.order:
                continue
            route = other.route
            if method == "HEAD" or not _has_default_matching(route) or not route.methods or method in route.methods:
                return False
        return True

    def _overlapping(self, template: str) -> list[RouteNode]:
        """The nodes that may match some path which fits this template."""
        found: list[RouteNode] = []
        branches = [self._root]
        for segment in template.split("/")[1:]:
            next_branches = []
            for branch in branches:
                found += branch.matches_any_rest
                next_branches += [child for text, child in branch.literal.items() if text == segment or "{" in segment]
                if branch.variable:
                    next_branches.append(branch.variable)
            branches = next_branches
        for branch in branches:
            found += branch.ends_here
        return found

    def _index(self, node: RouteNode) -> None:
        route, branch = node.route, self._root
        # A route of another kind, or one that ignores case, could match any path.
        pattern = fastapi_compat.pattern_of(route) if isinstance(route, Route | Mount) else None
        if pattern is None or pattern.regex.flags & re.IGNORECASE:
            branch.matches_any_rest.append(node)
            return
        spanning = [
            f"{{{name}}}"
            for name, convertor in pattern.convertors.items()
            if type(convertor) not in _SINGLE_SEGMENT_CONVERTORS
        ]
        for segment in pattern.template.split("/")[1:]:
            if any(variable in segment for variable in spanning):
                branch.matches_any_rest.append(node)
                return
            if "{" in segment:
                branch.variable = branch.variable or _Branch()
                branch = branch.variable
            else:
                branch = branch.literal.setdefault(segment, _Branch())
        branch.ends_here.append(node)

    def _candidates(self, path: str) -> list[RouteNode]:
        found: list[RouteNode] = []
        branches = [self._root]
        # Some Starlette releases end a pattern with `$`, which also matches before a last newline.
        for segment in path.removesuffix("\n").split("/")[1:]:
            next_branches = []
            for branch in branches:
                found += branch.matches_any_rest
                if segment in branch.literal:
                    next_branches.append(branch.literal[segment])
                if branch.variable:
                    next_branches.append(branch.variable)
            if not (branches := next_branches):
                break
        for branch in branches:
            found += branch.ends_here
        return found if len(found) == 1 else sorted(found, key=_by_order)


def _has_default_matching(route: BaseRoute) -> TypeGuard[APIRoute]:
    return isinstance(route, APIRoute) and type(route).matches is APIRoute.matches


def fastapi_inside(app: object) -> FastAPI | None:
    """Returns `app` if it is a FastAPI app, or else the FastAPI app that it wraps as middleware."""
    return next((layer for layer in fastapi_compat.layers_of(app) if isinstance(layer, FastAPI)), None)
