"""Builds hover text in which whatever came from the user's code stays text."""

import re

_CODE_SPAN = re.compile(r"(`[^`\n]+`)")
# No more is escaped than must be, since Neovim shows the backslashes.
_SPECIAL = re.compile(
    r"""[\\`|$]
    | ^[#>+=-]                      # starts a heading, a quote or a list
    | \](?=[(\[:])                  # makes a link of what is in the brackets
    | <(?![ =\d]) | &(?=[\w#])      # HTML
    | (?<!\ )\* | \*(?!\ )          # emphasis
    | (?<![^\W_])_ | _(?![^\W_])
    | (?<=[^ (])~ | ~(?!\d)         # strikes through, unlike the mark of an estimate
    """,
    re.VERBOSE,
)


def prose(text: str) -> str:
    """Plain text as Markdown. Names in backticks become code, and nothing else has meaning."""
    return "  \n".join(_line(line.strip()) for line in text.splitlines() if line.strip())


def block(lines: list[str]) -> str:
    """Fixed-width text, which keeps its columns in every editor."""
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def without_backticks(text: str) -> str:
    """For places that show plain text."""
    return _CODE_SPAN.sub(lambda span: f'"{span[0][1:-1]}"', text)


def as_plain_text(text: str) -> str:
    """What was built from `prose`, `block` and emphasis, for an editor that shows no Markdown."""
    parts = re.split(r"^(`{3,})text\n(.*?)\n\1$", text, flags=re.MULTILINE | re.DOTALL)
    parts[::3] = (
        "".join(
            f'"{piece[1:-1]}"'
            if at % 2
            else re.sub(r"\\(.)|(?<! )\*+|\*+(?! )|  (?=\n)", r"\1", piece)
            for at, piece in enumerate(_CODE_SPAN.split(part))
        )
        for part in parts[::3]
    )
    del parts[1::3]
    return "".join(parts)


def _line(line: str) -> str:
    # Two spans side by side would read as one with a double backtick, and so would unbalance.
    parts = [line] if "``" in line else _CODE_SPAN.split(line)
    return "".join(
        part if index % 2 else _SPECIAL.sub(r"\\\g<0>", part) for index, part in enumerate(parts)
    )
