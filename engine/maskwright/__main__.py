"""`python -m maskwright`."""

import os
import sys

# Python puts the working folder first on the path, where a project's own files could stand in
# for the modules that are imported next, before anyone has trusted the project.
if not sys.flags.safe_path and sys.path[0] == os.getcwd():
    del sys.path[0]

from maskwright.cli import main

sys.exit(main())
