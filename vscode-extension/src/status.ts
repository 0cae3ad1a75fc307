/** The status bar item: the extension's only way of asking for attention. */
import * as vscode from "vscode";

/** The server's `maskwright/status` notification. */
export interface FileStatus {
  uri: string;
  state: "idle" | "checking" | "cancelled" | "untrusted" | "excluded";
  kernels: number;
  checked: number;
  errors: number;
}

/** Why no file is being checked. */
export interface Obstacle {
  label: string;
  explanation: string;
  command: string;
}

export function mentionsTriton(document: vscode.TextDocument): boolean {
  const isPython = document.languageId === "python" && document.uri.scheme === "file";
  return isPython && document.getText().includes("triton");
}

export class StatusBar implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem(
    "status",
    vscode.StatusBarAlignment.Left,
  );
  private readonly files = new Map<string, FileStatus>();
  private readonly listeners = [
    vscode.window.onDidChangeActiveTextEditor(() => {
      this.draw();
    }),
    vscode.workspace.onDidCloseTextDocument(({ uri }) => this.files.delete(uri.toString())),
  ];
  private server: Obstacle | { python: string } | undefined;

  constructor() {
    this.item.name = "Maskwright";
  }

  setServer(server: Obstacle | { python: string } | undefined): void {
    this.server = server;
    this.files.clear();
    this.draw();
  }

  setFile(status: FileStatus): void {
    this.files.set(vscode.Uri.parse(status.uri).toString(), status);
    this.draw();
  }

  dispose(): void {
    vscode.Disposable.from(this.item, ...this.listeners).dispose();
  }

  private draw(): void {
    const { item, server } = this;
    const document = vscode.window.activeTextEditor?.document;
    if (!server || !document || !mentionsTriton(document)) {
      item.hide();
      return;
    }
    if ("label" in server) {
      item.text = `$(warning) Maskwright: ${server.label}`;
      item.tooltip = server.explanation;
      item.command = server.command;
    } else {
      const status = this.files.get(document.uri.toString());
      const running = status?.state === "checking";
      item.text = describe(status);
      item.tooltip = `Using ${server.python}\nClick to ${running ? "cancel" : "check again"}`;
      item.command = running ? "maskwright.stop" : "maskwright.recheck";
    }
    item.show();
  }
}

function describe(status: FileStatus | undefined): string {
  if (!status || status.state === "checking") {
    return "$(sync~spin) Maskwright";
  }
  if (status.state !== "idle") {
    return `$(circle-slash) Maskwright: ${status.state}`;
  }
  if (status.errors > 0) {
    return `$(error) Maskwright: ${status.errors} ${status.errors === 1 ? "error" : "errors"}`;
  }
  if (status.kernels === 0) {
    return "Maskwright: no kernels";
  }
  const icon = status.checked === status.kernels ? "check" : "info";
  return `$(${icon}) Maskwright: ${status.checked}/${status.kernels} kernels checked`;
}
