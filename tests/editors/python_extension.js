// The part of the Python extension's API that Maskwright uses.
const fs = require("node:fs");
const vscode = require("vscode");

exports.activate = () => {
  const file = `${vscode.workspace.workspaceFolders[0].uri.fsPath}/../selected`;
  const changed = new vscode.EventEmitter();
  fs.watchFile(file, { interval: 200 }, () => changed.fire());
  return {
    environments: {
      getActiveEnvironmentPath: () => ({ path: fs.readFileSync(file, "utf8") }),
      resolveEnvironment: async ({ path }) => ({ executable: { uri: vscode.Uri.file(path) } }),
      onDidChangeActiveEnvironmentPath: changed.event,
    },
  };
};
