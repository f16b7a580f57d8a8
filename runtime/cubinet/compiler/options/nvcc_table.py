"""What cubinet does with each option of nvcc. To add an option, add its names to a row of `RULES`."""

from __future__ import annotations

import enum
import re
from typing import NamedTuple

from ...base import regex


class Action(enum.Enum):
    """What becomes of an option. `actions` has a method for each."""

    KEEP = enum.auto()  # reaches nvcc as it is spelled, and is in the key; so does an option that is in no row
    RESPELL = enum.auto()  # is kept, but spelled as `detail`
    IGNORE = enum.auto()  # cannot change the result, so neither nvcc nor the key gets it
    OUTPUT = enum.auto()  # chooses the output: nvcc's own is ignored, and a tool's is refused because of `detail`
    REFUSE = enum.auto()  # is an error, and `detail` says why
    TOOL = enum.auto()  # holds options for ptxas or another of nvcc's programs
    HOST = enum.auto()  # holds options for the host compiler
    FORWARD = enum.auto()  # is the host compiler's own option, written without -Xcompiler
    RELOCATABLE = enum.auto()
    STANDARD = enum.auto()
    DEFINE = enum.auto()
    UNDEFINE = enum.auto()
    INCLUDE_DIR = enum.auto()  # `detail` is the folder's kind
    FORCED_INCLUDE = enum.auto()
    ARCH = enum.auto()
    CODE = enum.auto()
    GENCODE = enum.auto()
    LANGUAGE = enum.auto()
    HOST_COMPILER = enum.auto()  # is refused because of `detail`, unless it names the usual compiler
    OPTIONS_FILE = enum.auto()  # is refused because of `detail`, except in a compile_commands.json
    INPUT = enum.auto()  # is no option, but a word such as a file's name


class Rule(NamedTuple):
    """How an option is written, and what becomes of it."""

    action: Action
    detail: str = ""
    takes_value: bool = False
    holds_options: bool = False  # its value is a list of options for another program


def _row(action: Action, names: str, detail: str = "", holds_options: bool = False) -> dict[str, Rule]:
    """Return a rule for each of `names`, which have no dashes in front. One that ends in `=` takes a value."""
    return {name.rstrip("="): Rule(action, detail, name.endswith("="), holds_options) for name in names.split()}


_CHOOSES_PROGRAM = "chooses a program; use CUBINET_NVCC or CUBINET_CXX"

RULES = {
    **_row(
        Action.KEEP,
        """O= optimize= maxrregcount= ftz= prec-div= prec-sqrt= fmad= default-stream= Werror= diag-error=
        diag-suppress= diag-warn= dopt= Ofc= Ofast-compile= opt-info= optimization-info= ftemplate-depth=
        ftemplate-backtrace-limit= compress-mode= frandom-seed= jtd= jump-table-density= brief-diag=
        brief-diagnostics= device-stack-protector= static-global-template-stub= m= machine= m64 sanitize=
        device-entity-has-hidden-visibility= fdevice-sanitize= use_fast_math extra-device-vectorization restrict
        expt-relaxed-constexpr extended-lambda expt-extended-lambda g debug pg profile w disable-warnings noeh
        no-exceptions nohdinitlist no-host-device-initializer-list nohdmoveforward no-host-device-move-forward
        allow-unsupported-compiler keep-device-functions src-in-ptx source-in-ptx Wreorder Wdefault-stream-launch
        Wmissing-launch-bounds Wext-lambda-captures-this Wno-deprecated-declarations Wno-deprecated-gpu-targets
        res-usage resource-usage no-compress err-no display-error-number no-err-no no-display-error-number
        no-align-double gen-opt-lto reloc-ptx relocatable-ptx astoolspatch compile-as-tools-patch""",
    ),
    **_row(Action.RESPELL, "G device-debug", "-G"),
    **_row(Action.RESPELL, "lineinfo generate-line-info", "-lineinfo"),
    **_row(Action.RESPELL, "dlto dlink-time-opt lto", "-dlto"),
    **_row(Action.RELOCATABLE, "rdc= relocatable-device-code= dc device-c"),
    **_row(Action.STANDARD, "std="),
    **_row(Action.DEFINE, "D= define-macro="),
    **_row(Action.UNDEFINE, "U= undefine-macro="),
    **_row(Action.INCLUDE_DIR, "I= include-path=", "plain"),
    **_row(Action.INCLUDE_DIR, "isystem= system-include=", "system"),
    **_row(Action.FORCED_INCLUDE, "include= pre-include="),
    **_row(Action.ARCH, "arch= gpu-architecture="),
    **_row(Action.CODE, "code= gpu-code="),
    **_row(Action.GENCODE, "gencode= generate-code="),
    **_row(Action.HOST, "Xcompiler= compiler-options=", holds_options=True),
    **_row(Action.TOOL, "Xptxas= ptxas-options= Xcicc= Xcudafe= Xfatbin= Xnvlink= nvlink-options=", holds_options=True),
    **_row(Action.LANGUAGE, "x="),
    **_row(Action.HOST_COMPILER, "ccbin= compiler-bindir=", _CHOOSES_PROGRAM),
    **_row(Action.OPTIONS_FILE, "optf= options-file=", "reads a file that no key would cover; list its options here"),
    # These are for linking a program, which nvcc never does here.
    **_row(Action.IGNORE, "Xlinker= linker-options=", holds_options=True),
    **_row(
        Action.IGNORE,
        """l= library= L= library-path= Xarchive= archive-options= arbin= archiver-binary= cudart= cudadevrt= nodlink
        no-device-link hls= host-linker-script= aug-hls augment-host-linker-script forward-unknown-to-host-linker""",
    ),
    # These only change how nvcc goes about its work.
    **_row(
        Action.IGNORE,
        """v verbose t= threads= split-compile= split-compile-extended= jobserver use-local-env force-cl-env-setup
        forward-unknown-opts forward-unknown-to-host-compiler idp= input-drive-prefix= ddp= dependency-drive-prefix=
        dp= drive-prefix= generate-dependency-targets""",
    ),
    **_row(
        Action.OUTPUT,
        """o= output-file= odir= output-directory= c compile cuda cubin fatbin ptx ltoir E preprocess M MM MD MMD MF=
        MT= MP generate-dependencies generate-nonsystem-dependencies generate-dependencies-with-compile
        generate-nonsystem-dependencies-with-compile dependency-output= dependency-target-name= link lib shared time=
        objtemp objdir-as-tempdir fdevice-time-trace= keep keep-dir= save-temps dw device-w dlink device-link r
        relocatable-link""",
        "chooses the output, which is always the bundle; use -o or KernelBundle's target",
    ),
    **_row(
        Action.REFUSE,
        """run run-args= noprof dont-use-profile ldir= libdevice-directory= target-dir= target-directory= qpp-config
        host-ccbin= nvvmpath=""",
        _CHOOSES_PROGRAM,
    ),
    **_row(
        Action.REFUSE,
        """optix-ir clean clean-targets dryrun h help V version code-ls list-gpu-code arch-ls list-gpu-arch
        fdevice-syntax-only ewp extensible-whole-program compile-only create=""",
        "makes no code that can be launched; remove it",
    ),
    **_row(Action.REFUSE, "e= entry= entries=", "picks kernels; list them in the manifest"),
    **_row(Action.REFUSE, "gpu-name=", "chooses the target; use archs"),
}

# Options that take their value with no `=`, as in `-Iinclude` and `-t4`. So does `-O3`, which is kept whole.
JOINED = regex.lazy(r"-([DUIlL]|t(?=\d+$)|isystem)=?(.+)", re.DOTALL)

# The start of options such as `-Wall` and `-fPIC`. nvcc has none of its own like them, and CMake has it forward them.
FORWARDED = regex.lazy(r"-(W|f(?!device)|m(?!64$|32$)|g[\dgd]|pedantic|pthread|pipe|rdynamic|i(quote|dirafter)|-param)")

# Options such as `-O2` and `-v`, which nvcc has and a tool or the host compiler has too.
AMBIGUOUS = regex.lazy(r"-(O\w*|[DUI].+|[wgv]|m64|-?(std|maxrregcount|fmad|lineinfo|verbose|disable-warnings)(=.*)?)")

# The only words that reach nvcc, which runs its steps through a shell. None has a `/` or `..`, and so a path.
PLAIN = regex.lazy(r"(?!.*\.\.)[A-Za-z0-9_=.,+:-]+")
