"""C++ as text: tokens, declarations, expressions and mangled names. No compiler is run."""

from ..base import TYPE_CHECKING, on_demand
from .tokens import LENGTH_LIMIT, canonical, tokens

if TYPE_CHECKING:
    from .declarations import agreed_names, are_kernels, find_declarations, template_parameters
    from .demangling import demangled
    from .expressions import bare_name, binding_class, is_pack, template_argument, with_packs, with_template_arguments
else:
    __getattr__ = on_demand(
        __name__,
        agreed_names="declarations",
        are_kernels="declarations",
        find_declarations="declarations",
        template_parameters="declarations",
        demangled="demangling",
        with_template_arguments="expressions",
        template_argument="expressions",
        bare_name="expressions",
        binding_class="expressions",
        is_pack="expressions",
        with_packs="expressions",
    )

__all__ = [
    "LENGTH_LIMIT",
    "agreed_names",
    "are_kernels",
    "bare_name",
    "binding_class",
    "canonical",
    "demangled",
    "find_declarations",
    "is_pack",
    "template_argument",
    "template_parameters",
    "tokens",
    "with_packs",
    "with_template_arguments",
]
