"""The study's summary as Markdown, within a note that users may also edit."""

import re
import textwrap

_HEADING = "**Quickstudy's summary**"
_SUMMARY_BLOCK = re.compile(rf"{re.escape(_HEADING)}\s+(`{{3,}})text\n.*?\n\1(?!`)", re.DOTALL)
_ARGUMENT = re.compile(r"""(?:--[\w-]+ (?!--))?(?:'[^']*'|"[^"]*"|\S)+""")  # with its flag
_ROW_LABEL = re.compile(r" +\S.*?  +")
MAX_LINE_LENGTH = 70  # neither UI wraps a code block, and both fit this at 1280 px


def merge_summary(note: str, summary: str) -> str:
    """Return `note` with its summary block replaced, and the text around that unchanged.

    The summary contains user-chosen names, so its code fence is longer than any in it.
    """
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", summary))])
    block = f"{_HEADING}\n\n{fence}text\n{summary}\n{fence}"
    merged, match_count = _SUMMARY_BLOCK.subn(lambda _: block, note, count=1)
    return merged if match_count else f"{block}\n\n{note}".strip()


def wrap_summary(summary: str) -> str:
    """Wrap prose at spaces, and commands with backslashes so that they can still be pasted."""
    return "\n".join(map(_wrap_line, summary.splitlines()))


def _wrap_line(line: str) -> str:
    if len(line) <= MAX_LINE_LENGTH:
        return line
    prose, program, arguments = line.partition("quickstudy ")
    indent = " " * (label.end() if (label := _ROW_LABEL.match(prose)) else 2)
    lines = textwrap.wrap(prose, MAX_LINE_LENGTH, subsequent_indent=indent, break_on_hyphens=False)
    if program:
        lines.append("  quickstudy")
    for argument in _ARGUMENT.findall(arguments):
        if len(lines[-1]) + len(argument) + len("  \\") > MAX_LINE_LENGTH:
            lines[-1] += " \\"
            lines.append("   ")
        lines[-1] += f" {argument}"
    return "\n".join(lines)
