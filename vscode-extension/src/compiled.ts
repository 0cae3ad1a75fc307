/** Opens the compiled kernel beside its source. */
import * as vscode from "vscode";
import type { Host } from "./host";

interface Listing {
  configs: string[];
  uri?: string;
  line?: number;
}

const STAGES = ["TTIR", "TTGIR", "LLIR", "PTX"];

export async function showCompiled(host: Host, editor: vscode.TextEditor): Promise<void> {
  const stage = await vscode.window.showQuickPick(STAGES, { title: "Which stage?" });
  const place = { uri: editor.document.uri.toString(), line: editor.selection.active.line };
  const ask = (stage: string, config?: string) =>
    host.execute<Listing>("maskwright.showCompiled", { ...place, stage, config, open: false });
  const configs = stage ? ((await ask("ttir"))?.configs ?? []) : [];
  const config =
    configs.length > 1
      ? await vscode.window.showQuickPick(configs, { title: "Which config?" })
      : configs[0];
  const listing = stage && config ? await ask(stage.toLowerCase(), config) : undefined;
  if (listing?.uri) {
    const start = new vscode.Position(listing.line ?? 0, 0);
    await vscode.window.showTextDocument(vscode.Uri.parse(listing.uri), {
      viewColumn: vscode.ViewColumn.Beside,
      selection: new vscode.Range(start, start),
    });
  }
}
