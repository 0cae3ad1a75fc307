"""A launch in, facts out. Imports neither torch nor triton, and does no I/O."""

from maskwright.analysis.api import analyse, execute, updated_views, warm_up, written_views

__all__ = ["analyse", "execute", "updated_views", "warm_up", "written_views"]
