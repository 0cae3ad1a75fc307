/** The language client, set up to report trouble to the log and never in a popup. */
import * as vscode from "vscode";
import {
  CloseAction,
  ErrorAction,
  LanguageClient,
  RevealOutputChannelOn,
  type StaticFeature,
} from "vscode-languageclient/node";

const RESTARTS = 3;

const statusFeature: StaticFeature = {
  fillClientCapabilities(capabilities) {
    capabilities.experimental = { maskwrightStatus: true };
  },
  initialize: () => undefined,
  getState: () => ({ kind: "static" }),
  clear: () => undefined,
};

class QuietClient extends LanguageClient {
  override error(message: string, data?: unknown): void {
    super.error(message, data, false);
  }
}

export function createClient(
  python: string,
  neutralFolder: string,
  log: vscode.LogOutputChannel,
  onGivenUp: () => void,
): LanguageClient {
  const isOn = (name: string) => vscode.workspace.getConfiguration("maskwright").get(name, true);
  let deaths = 0;
  const client = new QuietClient(
    "maskwright",
    "Maskwright",
    {
      command: python,
      args: ["-P", "-m", "maskwright", "server"],
      options: { cwd: neutralFolder },
    },
    {
      documentSelector: [{ scheme: "file", language: "python" }],
      initializationOptions: { trusted: vscode.workspace.isTrusted },
      outputChannel: log,
      revealOutputChannelOn: RevealOutputChannelOn.Never,
      initializationFailedHandler: () => false,
      errorHandler: {
        error: () => ({ action: ErrorAction.Continue, handled: true }),
        closed() {
          if (++deaths <= RESTARTS) {
            return { action: CloseAction.Restart, handled: true };
          }
          onGivenUp();
          return { action: CloseAction.DoNotRestart, handled: true };
        },
      },
      middleware: {
        provideInlayHints: (document, range, token, next) =>
          isOn("inlayHints") ? next(document, range, token) : [],
        provideCodeLenses: (document, token, next) =>
          isOn("codeLens") ? next(document, token) : [],
      },
    },
  );
  client.registerFeature(statusFeature);
  return client;
}
