"""Counts as the terminal and the editor both show them."""

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")


def byte_size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    scaled = count / 1024**power
    digits = f"{scaled:.0f}" if scaled >= 100 else f"{scaled:.1f}".removesuffix(".0")
    return f"{digits} {_UNITS[power]}"


def percentage(part: int, whole: int) -> str:
    """Never rounds to 0% or 100%, which would hide a masked tail."""
    rounded = round(100 * part / whole) if whole else 0
    if 0 < part < whole and rounded in (0, 100):
        return "<1%" if rounded == 0 else ">99%"
    return f"{rounded}%"


def estimated(text: str, exact: bool) -> str:
    return text if exact else f"~{text}"


def plural(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith(("ch", "x", "s")) else "s"
    return f"{count:,} {noun}{ending}"
