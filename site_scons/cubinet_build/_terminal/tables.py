"""Lays out tables and paragraphs so that they fit the width, and cuts nothing off.

A terminal and a log get the same layout. If a table is too wide, its widest columns of text are made narrower. A cell
that is then too long for its column runs on, and the rest of its row follows on the next line. So a name stays in one
piece, to be read, copied or searched for.

Rich's tables do not serve here. They fold or crop such a name, have no heading that spans the columns, and take most of
a millisecond for each row, of which a large bundle has a hundred thousand.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

from .styles import Style, coloured, has_colour, is_terminal, width_of

_GAP = 2  # between columns
_INDENT = 4  # of what goes on from the line above
_LEAST_FOR_PROSE = 40  # the last column is wrapped where it is, if it has this much room; else it goes under its row


class Styled(NamedTuple):
    """A cell that has a colour on a terminal."""

    text: str
    style: Style | None

    def __str__(self) -> str:
        return self.text


class Heading(NamedTuple):
    """A line across a table, above the rows that it names."""

    text: str
    aside: str = ""  # a detail that is shown after it, more faintly


Cells = Sequence[object]  # one row of a table; None is shown as `-`
Row = Cells | Heading


class Page:
    """The text for one stream."""

    def __init__(self, stream: TextIO) -> None:
        self.width = width_of(stream)
        self._is_terminal = is_terminal(stream)
        self._has_colour = has_colour(stream)

    def paint(self, text: str, style: Style | None) -> str:
        """Return `text` in the colour of `style`, if the stream takes colours."""
        return coloured(text, style) if self._has_colour else text

    def paragraph(self, text: str, style: Style | None = None) -> str:
        """Return sentences that a terminal shows with no word split. A log gets them as they are."""
        if not self._is_terminal:
            return text
        lines = []
        for line in text.split("\n"):
            words = line.lstrip(" ")
            indent = len(line) - len(words)
            for piece in _wrap(words, self.width - indent, splits_words=False):
                lines.append(" " * indent + self.paint(piece, style))
        return "\n".join(lines)

    def table(self, header: Sequence[str], rows: Sequence[Row], numeric_from: int | None = None) -> str:
        """Return aligned columns. Those from `numeric_from` on are aligned to the right. `header` may be empty."""
        body = [row if isinstance(row, Heading) else [_as_styled(cell) for cell in row] for row in rows]
        if header:
            body.insert(0, [Styled(title, "faint") for title in header])
        columns = list(zip(*(row for row in body if not isinstance(row, Heading)), strict=True))
        text_count = len(columns[:numeric_from])
        widths = self._fit([{_columns(cell.text) for cell in column} for column in columns], text_count)
        # A title must be where its cells are, so under a header either all of the last column moves down, or none.
        is_prose = bool(header) and text_count == len(columns)
        last_start = sum(widths[:-1]) + _GAP * (len(widths) - 1)
        goes_under = is_prose and not all(self._has_room(cell.text, last_start) for cell in columns[-1])

        lines: list[str] = []
        for row in body:
            if isinstance(row, Heading):
                lines += self._heading_lines(row)
            elif goes_under:
                lines += self._row_lines(row[:-1], widths[:-1], text_count)
                if row[-1].text:
                    lines += self._block(Styled(row[-1].text, row[-1].style or "faint"), _INDENT)
            else:
                lines += self._row_lines(row, widths, text_count)
        return "\n".join(lines)

    def _fit(self, sizes: list[set[int]], text_count: int) -> list[int]:
        """Return each column's width, given the sizes of its cells. The first `text_count` columns may be narrowed."""
        widths = [max(column) for column in sizes]
        if sizes and text_count == len(sizes):  # the last column takes whatever room is left
            text_count -= 1
            widths[-1] = 0
        while text_count and sum(widths) + _GAP * (len(widths) - 1) > self.width:
            widest = max(range(text_count), key=widths.__getitem__)
            if not widths[widest]:
                break
            widths[widest] = max((size for size in sizes[widest] if size < widths[widest]), default=0)
        return widths

    def _heading_lines(self, heading: Heading) -> list[str]:
        """Return a heading, with its aside on its last line if there is room."""
        first, *more = self._wrap(heading.text, self.width)
        pieces = [first]
        if more:
            pieces = self._wrap(heading.text, self.width - _INDENT)
            pieces[1:] = [" " * _INDENT + piece for piece in pieces[1:]]
        lines = [self.paint(piece, "name") for piece in pieces]
        if not heading.aside:
            return lines
        if _columns(pieces[-1]) + _GAP + _columns(heading.aside) <= self.width:
            lines[-1] += " " * _GAP + self.paint(heading.aside, "faint")
        else:
            lines += self._block(Styled(heading.aside, "faint"), _INDENT)
        return lines

    def _row_lines(self, cells: list[Styled], widths: list[int], text_count: int) -> list[str]:
        """Return the lines of one row."""
        lines = [""]
        used = 0  # columns of the last line
        column_start = 0
        for index, (cell, width) in enumerate(zip(cells, widths, strict=True)):
            size = _columns(cell.text)
            start = column_start if index < text_count else column_start + width - size
            column_start += width + _GAP
            if not cell.text:
                continue
            if used and used + _GAP > start:
                lines.append("")
                used = 0
            if start + size <= self.width and "\n" not in cell.text:
                lines[-1] += " " * (start - used) + self.paint(cell.text, cell.style)
                used = start + size
                continue
            if start > _INDENT and not self._has_room(cell.text, start):
                start = _INDENT
                if used:
                    lines.append("")
                    used = 0
            first, *more = self._block(cell, start)
            lines[-1] += first[used:]
            lines += more
            used = self.width
        return lines

    def _has_room(self, text: str, start: int) -> bool:
        """Tell whether `text` fits the columns from `start` on, or reads well when it is wrapped there."""
        room = self.width - start
        if not text or _columns(text) <= room:
            return True
        longest = max(map(_columns, text.split()), default=0)
        must_be_split = self._is_terminal and longest > self.width - _INDENT
        return room >= _LEAST_FOR_PROSE and (longest <= room or must_be_split)

    def _block(self, cell: Styled, start: int) -> list[str]:
        """Return a cell as lines that all begin at the column `start`."""
        pieces = [piece for line in cell.text.split("\n") for piece in self._wrap(line, self.width - start)]
        return [" " * start + self.paint(piece, cell.style) for piece in pieces]

    def _wrap(self, text: str, width: int) -> list[str]:
        """Wrap a cell's text. A log has no edge, so there even the longest path stays whole."""
        return list(_wrap(text, width, splits_words=self._is_terminal))


def _as_styled(cell: object) -> Styled:
    """Return a cell as its text and its style."""
    if isinstance(cell, Styled):
        return cell
    if cell is None:
        return Styled("-", "faint")
    return Styled(str(cell), None)


def _columns(text: str) -> int:
    """Return how many columns `text` takes. A Chinese letter takes two, and an accent that follows its letter none."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _wrap(text: str, width: int, splits_words: bool) -> Iterator[str]:
    """Yield the lines of `text`. A word that no line can hold is left too long, unless this `splits_words`."""
    width = max(width, 1)
    while _columns(text) > width:
        end = _end_of_line(text, width, splits_words)
        if end == len(text):
            break
        yield text[:end].rstrip()
        text = text[end:].lstrip(" ")
    yield text


def _end_of_line(text: str, width: int, splits_words: bool) -> int:
    """Return where to break `text`, which is longer than `width`."""
    fitting = min(width, len(text))
    while fitting > 1 and _columns(text[:fitting]) > width:
        fitting -= 1
    for mark in "; ", ": ":  # so that a clause stays whole
        clause = text.rfind(mark, width // 2, fitting + 1)
        if clause > 0:
            return clause + 1
    space = text.rfind(" ", 1, fitting + 1)
    next_word = text[space + 1 :].partition(" ")[0]
    if space > 0 and _columns(next_word) <= width:
        return space

    # The next word must be split or stick out. A C++ name can be split between its parts, and on a terminal a path.
    for joint in ("<", "::", "/") if splits_words else ("<", "::"):
        found = text.rfind(joint, max(space, width // 3), fitting)
        if found > 0:
            return found + len(joint)
    if splits_words:
        return fitting
    return space if space > 0 else len(next_word)
