"""What becomes of each option of nvcc, of the tools that it runs, and of the host compiler."""

from __future__ import annotations

import re
from typing import NamedTuple


class Rule(NamedTuple):
    """An option's action is one of those below, and `detail` is its argument."""

    action: str
    detail: str
    valued: bool


# Each row has an action, its detail, and names without their dashes. A name that ends in `=` takes a value.
#   keep      reaches nvcc as it is spelled, and is in the key; so does a name that is not here
#   respell   is kept, as `detail`
#   drop      cannot change the result
#   inert     cannot change the result either, but is in the key if it is one plain word
#   linker    is inert too, and holds options for the linker
#   tool      holds options for another program
#   refuse    `detail` says why
# The other actions give an option its meaning, and are named for it.
_ROWS = [
    (
        "keep",
        "",
        """O= optimize= maxrregcount= ftz= prec-div= prec-sqrt= fmad= default-stream= Werror= diag-error=
        diag-suppress= diag-warn= dopt= Ofc= Ofast-compile= opt-info= optimization-info= ftemplate-depth=
        ftemplate-backtrace-limit= compress-mode= frandom-seed= jtd= jump-table-density= brief-diag=
        brief-diagnostics= device-stack-protector= cudart= static-global-template-stub= m= machine= m64 sanitize=
        device-entity-has-hidden-visibility= fdevice-sanitize= use_fast_math extra-device-vectorization restrict
        expt-relaxed-constexpr extended-lambda expt-extended-lambda g debug pg profile w disable-warnings noeh
        no-exceptions nohdinitlist no-host-device-initializer-list nohdmoveforward no-host-device-move-forward
        allow-unsupported-compiler keep-device-functions src-in-ptx source-in-ptx Wreorder Wdefault-stream-launch
        Wmissing-launch-bounds Wext-lambda-captures-this Wno-deprecated-declarations Wno-deprecated-gpu-targets
        res-usage resource-usage no-compress err-no display-error-number no-err-no no-display-error-number
        no-align-double gen-opt-lto reloc-ptx relocatable-ptx astoolspatch compile-as-tools-patch""",
    ),
    ("respell", "-G", "G device-debug"),
    ("respell", "-lineinfo", "lineinfo generate-line-info"),
    ("respell", "-rdc=true", "dc device-c"),
    ("respell", "-dlto", "dlto dlink-time-opt lto"),
    ("rdc", "", "rdc= relocatable-device-code="),
    ("std", "", "std="),
    ("define", "", "D= define-macro="),
    ("undefine", "", "U= undefine-macro="),
    ("folder", "plain", "I= include-path="),
    ("folder", "system", "isystem= system-include="),
    ("include", "", "include= pre-include="),
    ("arch", "", "arch= gpu-architecture="),
    ("code", "", "code= gpu-code="),
    ("gencode", "", "gencode= generate-code="),
    ("host", "", "Xcompiler= compiler-options="),
    ("tool", "", "Xptxas= ptxas-options= Xcicc= Xcudafe= Xfatbin= Xnvlink= nvlink-options="),
    ("linker", "", "Xlinker= linker-options="),
    ("language", "", "x="),
    ("compiler", "chooses a program; use CUBINET_NVCC or CUBINET_CXX", "ccbin= compiler-bindir="),
    ("file", "reads a file that no key would cover; list its options here", "optf= options-file="),
    (
        "inert",
        "",
        """l= library= L= library-path= Xarchive= archive-options= cudadevrt=
        nodlink no-device-link hls= host-linker-script= aug-hls augment-host-linker-script idp= input-drive-prefix=
        ddp= dependency-drive-prefix= dp= drive-prefix= generate-dependency-targets force-cl-env-setup""",
    ),
    (
        "drop",
        "chooses the output, which is always the bundle; use -o or KernelBundle's target",
        """o= output-file= odir= output-directory= c compile cuda cubin fatbin ptx ltoir E preprocess M MM MD MMD MF=
        MT= MP generate-dependencies generate-nonsystem-dependencies generate-dependencies-with-compile
        generate-nonsystem-dependencies-with-compile dependency-output= dependency-target-name= link lib shared time=
        objtemp objdir-as-tempdir fdevice-time-trace= keep keep-dir= save-temps dw device-w dlink device-link r
        relocatable-link""",
    ),
    (
        "drop",
        "",
        """v verbose t= threads= split-compile= split-compile-extended= jobserver use-local-env arbin= archiver-binary=
        forward-unknown-opts forward-unknown-to-host-compiler forward-unknown-to-host-linker""",
    ),
    (
        "refuse",
        "chooses a program; use CUBINET_NVCC or CUBINET_CXX",
        """run run-args= noprof dont-use-profile ldir= libdevice-directory= target-dir= target-directory= qpp-config
        host-ccbin= nvvmpath=""",
    ),
    (
        "refuse",
        "makes no code that can be launched; remove it",
        """optix-ir clean clean-targets dryrun h help V version code-ls list-gpu-code arch-ls list-gpu-arch
        fdevice-syntax-only ewp extensible-whole-program compile-only create=""",
    ),
    ("refuse", "picks kernels; list them in the manifest", "e= entry= entries="),
    ("refuse", "chooses the target; use archs", "gpu-name="),
]
RULES = {
    name.rstrip("="): Rule(action, detail, name.endswith("="))
    for action, detail, names in _ROWS
    for name in names.split()
}

# One-letter options take their value with no `=`. So does -O, which is kept whole.
JOINED = re.compile(r"-([DUIlL]|t(?=\d+$)|isystem)=?(.+)", re.DOTALL)

# nvcc has no such options of its own, and CMake has it forward them.
FORWARDED = re.compile(r"-(W|f(?!device)|m(?!64$|32$)|g[\dgd]|pedantic|pthread|pipe|rdynamic|i(quote|dirafter)|-param)")

# These are options both of nvcc and of a tool or the host compiler.
AMBIGUOUS = re.compile(r"-(O\w*|[DUI].+|[wgv]|m64|-?(std|maxrregcount|fmad|lineinfo|verbose|disable-warnings)(=.*)?)")

PLAIN = re.compile(r"(?!.*\.\.)[A-Za-z0-9_=.,+:-]+")

HOST_FOLDERS = {"-iquote": "quote", "-I": "host", "-isystem": "host system", "-idirafter": "after"}
HOST_VALUED = re.compile(r"(-[DUI]|-i(?:quote|system|dirafter|nclude)|-M[FTQ]|-[LlzuT]$|-Xlinker|--param)(.*)", re.S)
HOST_KEPT = re.compile(
    r"-(W(?![apl]$)[\w=+-]+|f(?!plugin|module|dump|opt-info)[\w=+-]+|O\w*|m[\w=.+-]+|w|g\d?|g(gdb|dwarf)[\d-]*|pthread"
    r"|pedantic(-errors)?|std=\w+\+\+\w+|-param=[\w=-]+|U\w+)"
)
HOST_DROPPED = re.compile(
    r"-(W[la](,.*)?|[Ll].+|[zuT].+|Xlinker.+|rdynamic|shared(-lib\w+)?|static(-lib[\w+]+|-pie)?|s|(no-)?pie|pipe|c|v"
    r"|M(M?D|P|[FTQ].+)|f(\w+-prefix-map|random-seed|use-ld)=.*|g[\w=-]+|save-temps|Qunused-arguments"
    r"|no-canonical-prefixes)",
    re.DOTALL,
)
