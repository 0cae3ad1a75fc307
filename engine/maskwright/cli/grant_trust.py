"""`maskwright trust`, for editors that cannot ask."""

import os

from maskwright.cli.terminal import note, printable
from maskwright.workspace.trusted_folders import store_answer


def trust(given: str) -> int:
    folder = os.path.realpath(given)
    if not os.path.isdir(folder):
        note(f"{printable(given)} is not a folder")
        return 2
    try:
        store_answer(folder, True)
    except OSError as error:
        note(f"cannot store the answer: {error}")
        return 2
    note(f"editors may now run the code in {printable(folder)}; save a file to check it")
    return 0
