/** Starts the server once a Triton file is open in a trusted workspace. */
import * as vscode from "vscode";
import type { LanguageClient } from "vscode-languageclient/node";
import { createClient } from "./client";
import { offerInstall, openInterpreterSetting } from "./install";
import { findInterpreter, type Interpreter, pythonExtension } from "./interpreter";
import { type FileStatus, mentionsTriton, type Obstacle, StatusBar } from "./status";

const UNTRUSTED: Obstacle = {
  label: "workspace not trusted",
  explanation: "Checking runs the workspace's code. Click to manage trust.",
  command: "workbench.trust.manage",
};
const NO_PYTHON: Obstacle = {
  label: "no Python",
  explanation: "No working Python 3.11 or newer was found. Click to name one.",
  command: "maskwright.setUp",
};
const STOPPED: Obstacle = {
  label: "server stopped",
  explanation: "Click to see the log.",
  command: "maskwright.showLog",
};

class Host {
  readonly log = vscode.window.createOutputChannel("Maskwright", { log: true });
  readonly status = new StatusBar();
  private client: LanguageClient | undefined;
  private python: Interpreter | undefined;
  private firstFile: vscode.Uri | undefined; // its workspace folder decides the interpreter
  private followsPython = false;
  private queue = Promise.resolve();

  constructor(private readonly context: vscode.ExtensionContext) {}

  notice(document: vscode.TextDocument): void {
    if (!this.firstFile && mentionsTriton(document)) {
      this.firstFile = document.uri;
      void this.restart();
    }
  }

  /** Restarts run one after another, however fast settings change. */
  restart(): Promise<void> {
    this.queue = this.queue
      .then(() => this.stop())
      .then(() => this.start())
      .catch((error: unknown) => {
        this.log.error(`The server did not start: ${String(error)}`);
        this.status.setServer(STOPPED);
      });
    return this.queue;
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    await client?.dispose().catch((error: unknown) => {
      this.log.warn(`The server did not stop cleanly: ${String(error)}`);
    });
  }

  async execute(command: string, ...args: string[]): Promise<void> {
    await (this.client?.isRunning()
      ? vscode.commands.executeCommand(command, ...args)
      : this.restart());
  }

  async setUp(): Promise<void> {
    if (!this.python) {
      await openInterpreterSetting();
    } else if (await offerInstall(this.python, this.context.asAbsolutePath("dist/python"))) {
      await this.restart();
    }
  }

  private async start(): Promise<void> {
    if (
      !this.firstFile ||
      !vscode.workspace.getConfiguration("maskwright").get<boolean>("enable", true)
    ) {
      this.status.setServer(undefined);
    } else if (!vscode.workspace.isTrusted) {
      // Not even a probe: the interpreter may itself be one of the workspace's files.
      this.log.info("The workspace is not trusted, so nothing is run.");
      this.status.setServer(UNTRUSTED);
    } else {
      const folder =
        vscode.workspace.getWorkspaceFolder(this.firstFile) ??
        vscode.workspace.workspaceFolders?.[0];
      await this.followPythonExtension();
      this.python = await findInterpreter(folder?.uri, this.context.extensionPath, this.log);
      await this.startIn(this.python);
    }
  }

  private async startIn(python: Interpreter | undefined): Promise<void> {
    if (!python) {
      this.status.setServer(NO_PYTHON);
    } else if (!python.maskwright) {
      const explanation = `Maskwright is not installed in ${python.executable}. Click to install it.`;
      this.status.setServer({ label: "not installed", explanation, command: "maskwright.setUp" });
    } else {
      this.log.info(`Starting the server in ${python.executable}`);
      this.status.setServer({ python: python.executable });
      this.client = createClient(python.executable, this.context.extensionPath, this.log, () => {
        this.status.setServer(STOPPED);
      });
      this.client.onNotification("maskwright/status", (status: FileStatus) => {
        this.status.setFile(status);
      });
      await this.client.start();
    }
  }

  private async followPythonExtension(): Promise<void> {
    const api = this.followsPython ? undefined : await pythonExtension(this.log);
    if (api) {
      this.followsPython = true;
      this.context.subscriptions.push(
        api.environments.onDidChangeActiveEnvironmentPath(() => this.restart()),
      );
    }
  }
}

let running: Host | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const host = (running = new Host(context));
  const notice = host.notice.bind(host);
  const commands: Record<string, () => unknown> = {
    "maskwright.restart": () => host.restart(),
    "maskwright.setUp": () => host.setUp(),
    "maskwright.stop": () => host.execute("maskwright.cancel"),
    "maskwright.recheck": () => {
      const uri = vscode.window.activeTextEditor?.document.uri.toString();
      return host.execute("maskwright.check", ...(uri ? [uri] : []));
    },
    "maskwright.showLog": () => {
      host.log.show();
    },
  };
  context.subscriptions.push(
    host.log,
    host.status,
    ...Object.entries(commands).map(([name, run]) => vscode.commands.registerCommand(name, run)),
    vscode.workspace.onDidOpenTextDocument(notice),
    vscode.workspace.onDidSaveTextDocument(notice),
    vscode.workspace.onDidGrantWorkspaceTrust(() => host.restart()),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("maskwright")) {
        void host.restart();
      }
    }),
  );
  vscode.workspace.textDocuments.forEach(notice);
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}
