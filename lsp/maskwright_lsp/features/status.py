"""`maskwright/status`, for clients that declare the experimental capability `maskwrightStatus`."""

from maskwright.model.report import Report
from maskwright_lsp import view
from maskwright_lsp.documents import Document
from maskwright_lsp.editor import Editor

STATUS = "maskwright/status"


def send_status(editor: Editor, document: Document, answered: bool) -> None:
    if not editor.capability("experimental.maskwrightStatus"):
        return
    report = document.result.report if document.result else Report(document.path)
    findings = [each.item for each in view.findings(editor.documents, document)]
    status = {
        "uri": document.uri,
        "state": document.state,
        "verdicts": answered,  # whether this comes with the verdicts of the latest check
        "kernels": len(report.kernels),
        "checked": sum(kernel.launches > 0 for kernel in report.kernels),
        "errors": sum(finding.severity == "error" for finding in findings),
        "warnings": sum(finding.severity == "warning" for finding in findings),
        "lowered": report.lowered,
        "analysed": report.analysed,
    }
    editor.protocol.notify(STATUS, status)
