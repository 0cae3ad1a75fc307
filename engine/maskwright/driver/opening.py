"""What can be said of a file or a project without running any of its code."""

from maskwright.model.report import Finding, Report
from maskwright.rules.failures import finding_of
from maskwright.rules.rule import by_code
from maskwright.workspace.files import Workspace
from maskwright.workspace.outline import Outline
from maskwright.workspace.project import Project, read_project


def open_file(path: str, workspace: Workspace | None = None) -> Outline | Report:
    """The outline of a file with kernels, or else the whole report on the file."""
    workspace = workspace or Workspace()
    opened = workspace.open(path)
    if isinstance(opened, Outline):
        return opened
    findings = (finding_of(opened, workspace),) if opened else ()
    return Report(
        path, findings=findings, digests=workspace.digests([path]), incomplete=bool(opened)
    )


def find_project(folder: str) -> Project:
    return read_project(folder, lambda: list(by_code()))


def mistakes_of(project: Project) -> tuple[Finding, ...]:
    return tuple(finding_of(mistake, Workspace()) for mistake in project.mistakes)
