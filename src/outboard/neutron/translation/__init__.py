"""Translates WHEN expressions and EXTEND blocks from C into the kernel language.

What does not depend on the ray stays C, for the host program to evaluate, and arrives as `values`. So no name, number
or string of the user's enters the generated Python, and blocks of one shape share one function. For example:

    if (SCATTERED) flag = 3 * order;        def hook(ray, values):
                                                if ray.scattered != 0.0:
                                                    ray.set_variable(12, whole(values[0]))
                                                return ray
"""

import hashlib
import linecache
from collections.abc import Callable
from functools import cache
from typing import Any

import outboard as ob
from outboard.neutron.model import Block, Code
from outboard.neutron.site import Unsupported
from outboard.neutron.tracing.hooks import Hook, Scope
from outboard.neutron.translation import support
from outboard.neutron.translation.parser import Parser, Untranslatable
from outboard.neutron.translation.statements import Translator

__all__ = ["extend", "when"]


def when(code: Code, scope: Scope) -> Hook:
    try:
        tree = Parser(code.text).whole_expression()
        translator = Translator(scope, code.place, is_when=True)
        condition = translator.truth(tree)
    except Untranslatable as refusal:
        raise Unsupported(f"its WHEN {refusal}") from None
    function = None if translator.is_constant(tree) else _function(translator.source(condition))
    return Hook(function, tuple(translator.constants))


def extend(block: Block, scope: Scope) -> Hook:
    try:
        translator = Translator(scope, block[0].place, is_when=False)
        translator.whole_block(Parser("\n".join(code.text for code in block)).statements())
    except Untranslatable as refusal:
        raise Unsupported(f"its EXTEND {refusal}") from None
    return Hook(_function(translator.source("ray")), tuple(translator.constants), translator.sets_spin)


@cache
def _function(source: str) -> Callable[..., Any]:
    """The compiler reads a func's text through `linecache`, as it does a notebook cell's."""
    filename = f"<hook {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    names = dict(vars(support))
    exec(compile(source, filename, "exec"), names)
    return ob.func(names["hook"])
