"""C++ as text: tokens, declarations, expressions and mangled names. No compiler is run.

A bundle hit only needs `tokens.py`, so the other modules are imported on demand.
"""

from ..base import TYPE_CHECKING, on_demand
from .tokens import LENGTH_LIMIT, canonical, tokens

if TYPE_CHECKING:
    from .brackets import Group, flatten, split_groups, split_list
    from .declarations import DeclaredParameter, parse_declaration
    from .demangling import demangled
    from .expressions import bare_name, binding_class, is_pack, template_argument, with_packs, with_template_arguments
    from .identifiers import Identifiers
    from .search import (
        SourceDeclaration,
        SourceSearch,
        agreed_names,
        are_kernels,
        find_declarations,
        template_parameters,
    )
else:
    __getattr__ = on_demand(
        __name__,
        Group="brackets",
        flatten="brackets",
        split_groups="brackets",
        split_list="brackets",
        DeclaredParameter="declarations",
        parse_declaration="declarations",
        demangled="demangling",
        bare_name="expressions",
        binding_class="expressions",
        is_pack="expressions",
        template_argument="expressions",
        with_packs="expressions",
        with_template_arguments="expressions",
        Identifiers="identifiers",
        SourceDeclaration="search",
        SourceSearch="search",
        agreed_names="search",
        are_kernels="search",
        find_declarations="search",
        template_parameters="search",
    )

__all__ = [
    "LENGTH_LIMIT",
    "DeclaredParameter",
    "Group",
    "Identifiers",
    "SourceDeclaration",
    "SourceSearch",
    "agreed_names",
    "are_kernels",
    "bare_name",
    "binding_class",
    "canonical",
    "demangled",
    "find_declarations",
    "flatten",
    "is_pack",
    "parse_declaration",
    "split_groups",
    "split_list",
    "template_argument",
    "template_parameters",
    "tokens",
    "with_packs",
    "with_template_arguments",
]
