"""Keeps users' questions, answers and names as text in each format."""

import re

# Control characters, the marks that reverse a line's direction, and a file name's stray bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# The colon and the dot after www would make links.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$:]|(?<=www)\.", re.IGNORECASE)
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    # These would be read as options of the line break before them, or joined into ligatures.
    | {"[": "{[}", "*": "{*}", "`": r"\textasciigrave{}"}
)


def one_line(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))


def latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", one_line(text).translate(_LATEX))


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula; an apostrophe marks it as text."""
    text = one_line(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
