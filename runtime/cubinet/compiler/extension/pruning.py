"""Takes the costly includes that a source has no use for out of cubinet's umbrella headers.

Projects rely on all that PyTorch's headers include for them, and that is most of the time of a small unit. An include
is dropped only if the source has no word with which it could reach what that header declares. Where in doubt, it stays.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .words import Words, standard_names_in, words_in


class _Part(NamedTuple):
    """Some headers, and a pattern that is found in each word that can lead to them."""

    headers: tuple[str, ...]
    words: str


_COMPLEX = r"(?i:complex|thrust)|^polar$"
_NARROW = (
    rf"{_COMPLEX}|(?i:half|float16|bfloat|bf16|fp16|float8|fp8|reduced_floating)|AT_FORALL|ScalarTypeToCPP|^NV_"
    r"|^(bit_cast|convert|load|signum|is_negative|signs_differ|_isnan|_isinf|round_to_nearest_even)$|f(p?)32_.*bits"
    r"|^kF16$|^bits_from_|^__h[a-z]|^h2?(exp|log|sin|cos|tanh|r?sqrt|rcp|ceil|floor|rint|trunc)"
)
_LIBRARY = (
    r"(?i:library|schema|dispatch_?key)|Dispatcher|Operator|CppFunction|AliasAnalysis|TORCH_FN|TORCH_SELECTIVE|^HAS_"
    r"|^(Tag|dispatch|impl|jit)$"
)
_NUMBERS = ("half", "float8", "complex", "convert", "classify")
_PARTS = (
    _Part(("cubinet/numbers/complex_math.h",), _COMPLEX),
    _Part((*(f"cubinet/numbers/{name}.h" for name in _NUMBERS), "cuda_fp16.h", "cuda_bf16.h"), _NARROW),
    _Part(("cubinet/pybind.h",), r"^py$|(?i:pybind|python)|^_?P[yY]|^METH_|^THP|_TH_ERRORS"),
    _Part(("cubinet/library.h",), _LIBRARY),
    _Part(("cubinet/state/generators.h",), r"(?i:generator|philox|mutex)"),
)

_ATEN = "cubinet/umbrellas/aten.h"
_EVERY_STANDARD = "cubinet/umbrellas/standard.h"
# Parts of ATen/ATen.h that few sources use. Each stays if a source has one of the names that it declares.
_SELDOM_USED = (
    *("state/context.h", "state/guards.h", "state/modes.h", "state/parallel.h", "support/once.h"),
    *("tensors/checks.h", "tensors/from_data.h", "tensors/shapes.h"),
)
# The rest of it. A source reaches that by a namespace, a macro, a name from cuda.h, or printing a container.
_CORE = (
    *("numbers/dispatch.h", "operators/torch.h", "support/accessors.h", "support/logging.h", "support/ranges.h"),
    *("support/comparisons.h", "support/small_vector.h", "tensor.h"),
)
_LEADS_TO_CORE = re.compile(
    r"(?m)^(at|c10|caffe2|cubinet|detail|torch)$|^(CU|cu[A-Z]|cuuint|cubinet_|FLAGS_)"
    r"|^(cout|cerr|clog)$|(o|f|string)stream$"
)
# What the core includes, for a source that needs nothing else of it.
_UNDER_CORE = ("array", "optional", "ostream", "stdexcept", "string", "tuple", "vector")

# The costly standard headers, each with the names that need it. Its functions can be found without `std::`.
STANDARD_NAMES = {
    "algorithm": """adjacent_find all_of any_of binary_search clamp copy copy_backward copy_if copy_n count count_if
        equal equal_range fill fill_n find find_end find_first_of find_if find_if_not for_each for_each_n generate
        generate_n includes inplace_merge is_heap is_heap_until is_partitioned is_permutation is_sorted is_sorted_until
        iter_swap lexicographical_compare lower_bound make_heap max max_element merge min min_element minmax
        minmax_element mismatch move_backward next_permutation none_of nth_element partial_sort partial_sort_copy
        partition partition_copy partition_point pop_heap prev_permutation push_heap random_shuffle remove remove_copy
        remove_copy_if remove_if replace replace_copy replace_copy_if replace_if reverse reverse_copy rotate
        rotate_copy sample search search_n set_difference set_intersection set_symmetric_difference set_union shuffle
        sort sort_heap stable_partition stable_sort swap_ranges transform unique unique_copy upper_bound""",
    "atomic": "atomic",
    "chrono": "chrono",
    "condition_variable": "condition_variable",
    "deque": "deque",
    "fstream": "fstream ifstream ofstream",
    "functional": "bind cref function invoke mem_fn not_fn ref",
    "iomanip": "quoted setfill setprecision setw",
    "iostream": "cerr cin clog cout",
    "list": "list",
    "map": "map multimap",
    "memory": """addressof destroy destroy_at destroy_n make_shared make_unique shared_ptr uninitialized_copy
        uninitialized_copy_n uninitialized_fill uninitialized_fill_n uninitialized_move unique_ptr weak_ptr""",
    "mutex": "call_once lock_guard mutex once_flag unique_lock",
    "numeric": """accumulate adjacent_difference exclusive_scan gcd inclusive_scan inner_product iota lcm partial_sum
        reduce transform_exclusive_scan transform_inclusive_scan transform_reduce""",
    "queue": "priority_queue queue",
    "random": "mt19937",
    "set": "multiset set",
    "sstream": "istringstream ostringstream stringstream",
    "thread": "this_thread thread",
    "unordered_map": "unordered_map",
    "unordered_set": "unordered_set",
    "variant": "variant",
}
# Those that few sources use, with every name that leads to each. No unknown name in `std` keeps them.
RARE_STANDARD_NAMES = {
    "bitset": "bitset",
    "forward_list": "forward_list",
    "iterator": "istream_iterator istreambuf_iterator ostream_iterator ostreambuf_iterator",
    "ranges": "ranges views",
    "span": "span",
    "stack": "stack",
    "typeindex": "type_index",
    "valarray": "valarray",
}
# What the headers that always stay declare in full. Any other name in `std` keeps all of `STANDARD_NAMES`.
CHEAP_NAMES = """
    abort abs array bool_constant ceil conditional conditional_t cos decay decay_t declval enable_if enable_if_t endl
    exception exit exp fabs false_type floor fmax fmin forward get initializer_list int16_t int32_t int64_t int8_t
    integral_constant invalid_argument is_floating_point is_floating_point_v is_integral is_integral_v is_same
    is_same_v isfinite isinf isnan log log2 logic_error make_pair make_tuple memcpy memset move nullopt numeric_limits
    optional ostream out_of_range pair pow printf ptrdiff_t remove_cv_t remove_reference_t round runtime_error sin
    size_t sqrt string string_view swap tanh tie to_string true_type tuple uint16_t uint32_t uint64_t uint8_t uintptr_t
    vector
"""

_INCLUDE = re.compile(r"(?m)^#include <(.+)>\n")
_INCLUDED_PATH = re.compile(r"(?m)^[ \t]*#[ \t]*include[ \t]*<[^>\n]*>")
_MACRO = re.compile(r"(?m)^#define (\w+)")
# cubinet's headers indent all but what a namespace declares: a type, an alias or a constant, or a function.
_DECLARATION = re.compile(
    r"(?m)^(?:#define|struct|class|enum class) (\w+)|^(?:using|constexpr) [^=;(]*?(\w+)(?: =|;)"
    r"|^(?!template)\w[^(\n]*?(\w+)\("
)


def pruned(texts: Mapping[str, str], sources: Sequence[str]) -> dict[str, str]:
    """Return `texts`, which are cubinet's headers by name, without the includes that `sources` cannot need."""
    unneeded = _unneeded_everywhere(sources)
    unneeded_in_aten = unneeded | _unneeded_parts_of_aten(texts, sources)

    @functools.cache  # most of PyTorch's names have the same text as others
    def prune(text: str, is_all_of_aten: bool) -> str:
        dropped = unneeded_in_aten if is_all_of_aten else unneeded
        return _INCLUDE.sub(lambda line: "" if line[1] in dropped else line[0], text)

    return {
        name: prune(text, _has_all_of_aten(name, text)) if _is_umbrella(name) else text for name, text in texts.items()
    }


def declared_names(text: str) -> set[str]:
    """Return the macros of one of cubinet's headers, and the names that it adds to namespaces."""
    return {"".join(groups) for groups in _DECLARATION.findall(text)}


def _unneeded_everywhere(sources: Sequence[str]) -> set[str]:
    """Return the standard headers, and those of `_PARTS`, that no word of the sources leads to."""
    # A macro could make any name, as `kFloat##16` does, and there is no list of all that these headers declare.
    if Words(sources).pastes:
        return set()
    words = frozenset[str]().union(*map(words_in, sources))
    unneeded = _unneeded_standard_headers(sources, words)
    lines = "\n".join(words)
    for part in _PARTS:
        if not re.search(part.words, lines, re.MULTILINE):
            unneeded.update(part.headers)
    return unneeded


def _unneeded_parts_of_aten(texts: Mapping[str, str], sources: Sequence[str]) -> set[str]:
    """Return what the widest umbrellas can do without. Narrower ones keep it, since cubinet's headers include those."""
    code = [_INCLUDED_PATH.sub("", source) for source in sources]
    words = Words(code)
    own_texts = [text for name, text in texts.items() if name.startswith("cubinet/")]
    macros = [macro for text in own_texts for macro in _MACRO.findall(text)]
    if not words.pastes and not _LEADS_TO_CORE.search("\n".join(words)) and not any(map(words.can_spell, macros)):
        unneeded = {f"cubinet/{header}" for header in (*_CORE, *_SELDOM_USED)}
        if not any(map(standard_names_in, code)):
            unneeded.update(_UNDER_CORE)
        return unneeded
    seldom_used = [f"cubinet/{header}" for header in _SELDOM_USED]
    return {header for header in seldom_used if not any(map(words.can_spell, declared_names(texts[header])))}


def _has_all_of_aten(name: str, text: str) -> bool:
    """Tell whether a header is one of the widest umbrellas, such as ATen/ATen.h, or is only included by those."""
    return name in (_ATEN, _EVERY_STANDARD) or f"<{_ATEN}>" in text


def _is_umbrella(name: str) -> bool:
    """Tell whether a header includes others only for the sake of a project."""
    return name.startswith("cubinet/umbrellas/") or not name.startswith("cubinet/")


def _unneeded_standard_headers(sources: Sequence[str], words: frozenset[str]) -> set[str]:
    in_std = frozenset[str]().union(*map(standard_names_in, sources))
    could_be_in_std = words if "" in in_std else in_std
    unneeded = _not_named(RARE_STANDARD_NAMES, could_be_in_std)
    known = set(CHEAP_NAMES.split()).union(*map(str.split, STANDARD_NAMES.values()))
    if in_std <= known:
        unneeded |= _not_named(STANDARD_NAMES, words)
    return unneeded


def _not_named(names_by_header: Mapping[str, str], words: frozenset[str]) -> set[str]:
    return {header for header, names in names_by_header.items() if words.isdisjoint(names.split())}
