"""Splits a compiler's log into its messages. It knows the forms of nvcc's front end, NVRTC, ptxas, gcc and clang."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..base import regex

_HEAD = 1000  # characters of a line that tell what it is; a quoted line of source can have millions

# As in `k.cu(3): error #20-D:`, `k.cu:3:1: fatal error:` and `ptxas fatal   :`.
_SEVERITY = regex.lazy(r"(?:^| )(error|fatal|warning|remark|note|info)(?: #\S+?)? *:", re.IGNORECASE)
# gcc says where it is before a message: in which file, in which function, and what that was instantiated for.
_INCLUDED_FROM = "In file included from "
_SCOPE = regex.lazy(r"(?:\S.*?: )?(?:In (?:[a-z]+ ){1,3}['\u2018]|In lambda function|At global scope|At top level)")
_INSTANTIATED_FOR = regex.lazy(r"\S.*?:\d+:   \S")
# What only counts the errors, or says that they ended the compile.
_SUMMARY = regex.lazy(
    r"\d+ .*errors? (detected in|generated)|[Cc]ompilation (terminated|aborted)|\S+: \w+ warnings being treated as"
    r"|ptxas fatal *: Ptx assembly aborted"
)


class Message(NamedTuple):
    """One message, with its context, its quoted source and its notes."""

    text: str
    line: str  # the one that says what is wrong
    severity: str  # "error", "warning", or "" if it has none


def split_log(log: str) -> list[Message]:
    """Return the messages of a log, in order."""
    messages: list[tuple[list[str], str, str]] = []
    context: list[str] = []  # for the next message
    for line in log.removesuffix("\n").split("\n"):
        head = line[:_HEAD]
        severity = _severity(head)
        continues = not head.strip() or head[0].isspace()
        if (continues and context) or (not continues and not severity and _is_context(head)):
            context.append(line)
            continue
        if messages and (continues or severity == "note"):
            messages[-1][0].extend([*context, line])
        elif line.strip():
            messages.append(([*context, line], line, severity))
        context = []
    if context:
        messages.append((context, context[0], ""))
    return [Message("\n".join([*lines, ""]), line, severity) for lines, line, severity in messages]


def errors_in(log: str) -> list[Message]:
    """Return the messages of a failed compile that are no warnings, or all of them if it has no other."""
    messages = []
    scope = ""
    for message in split_log(log):
        # gcc gives a function and its instantiation only once, even if that is with a warning.
        context = message.text[: message.text.index(message.line)]
        own_scope = _scope_in(context)
        if own_scope:
            scope = own_scope
        elif message.severity == "error":
            message = message._replace(text=context + scope + message.text[len(context) :])
        if not _SUMMARY.match(message.line[:_HEAD]):
            messages.append(message)
    return [message for message in messages if message.severity != "warning"] or messages


def _severity(line: str) -> str:
    """Return "error", "warning" or "note" for a line that starts such a message, and else ""."""
    match = _SEVERITY.search(line)
    if not match or line.startswith("note:"):  # a note with no place is about the whole compile
        return ""
    word = match[1].lower()
    return {"fatal": "error", "remark": "warning", "info": ""}.get(word, word)


def _is_context(line: str) -> bool:
    return line.startswith(_INCLUDED_FROM) or bool(_SCOPE.match(line) or _INSTANTIATED_FOR.match(line))


def _scope_in(context: str) -> str:
    """Return the part of gcc's lines before a message that holds for the following messages too."""
    lines = context.splitlines(keepends=True)
    for index, line in enumerate(lines):
        if _SCOPE.match(line[:_HEAD]):
            return "".join(lines[index:])
    return ""
