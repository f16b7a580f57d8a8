"""Takes the costly includes that a source has no use for out of cubinet's umbrella headers.

Projects rely on all that PyTorch's headers include for them, and that is most of the time of a small unit. An include
is dropped only if the source has no word with which it could reach what that header declares. Where in doubt, it stays.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .words import standard_names_in, words_in


class _Part(NamedTuple):
    """Some headers, and a pattern that is found in each word that can lead to them."""

    headers: tuple[str, ...]
    words: str


_COMPLEX = r"(?i:complex|thrust)"
_NARROW = (
    rf"{_COMPLEX}|(?i:half|float16|bfloat|bf16|fp16|float8|fp8|reduced_floating)|AT_FORALL|ScalarTypeToCPP|^NV_"
    r"|^(bit_cast|convert|load|signum|is_negative|signs_differ|_isnan|_isinf|round_to_nearest_even)$|f(p?)32_.*bits"
    r"|^bits_from_|^__h[a-z]|^h2?(exp|log|sin|cos|tanh|r?sqrt|rcp|ceil|floor|rint|trunc)"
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
# What the headers that always stay declare in full. Any other name in `std` keeps every standard header.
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


def pruned(texts: Mapping[str, str], sources: Sequence[str]) -> dict[str, str]:
    """Return `texts`, which are cubinet's headers by name, without the includes that `sources` cannot need."""
    words = frozenset[str]().union(*map(words_in, sources))
    unneeded = _unneeded_standard_headers(sources, words)
    lines = "\n".join(words)
    for part in _PARTS:
        if not re.search(part.words, lines, re.MULTILINE):
            unneeded.update(part.headers)

    @functools.cache  # most of PyTorch's names have the same text as others
    def prune(text: str) -> str:
        return _INCLUDE.sub(lambda line: "" if line[1] in unneeded else line[0], text)

    return {name: prune(text) if _is_umbrella(name) else text for name, text in texts.items()}


def _is_umbrella(name: str) -> bool:
    """Tell whether a header includes others only for the sake of a project."""
    return name.startswith("cubinet/umbrellas/") or not name.startswith("cubinet/")


def _unneeded_standard_headers(sources: Sequence[str], words: frozenset[str]) -> set[str]:
    known = set(CHEAP_NAMES.split()).union(*map(str.split, STANDARD_NAMES.values()))
    if not all(standard_names_in(source) <= known for source in sources):
        return set()
    return {header for header, names in STANDARD_NAMES.items() if words.isdisjoint(names.split())}
