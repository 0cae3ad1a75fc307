/** Offers to install the copy of the Python package that comes with the extension. */
import * as vscode from "vscode";
import type { Interpreter } from "./interpreter";

/** Resolves to whether an installation ran to its end. */
export async function offerInstall(python: Interpreter, packageFolder: string): Promise<boolean> {
  // An environment without pip was almost always made by uv.
  const [program, ...args]: [string, ...string[]] = python.pip
    ? [python.executable, "-P", "-m", "pip", "install", packageFolder]
    : ["uv", "pip", "install", "--python", python.executable, packageFolder];
  const commandLine = [program, ...args].map(quoted).join(" ");
  const install = { label: "Install Maskwright", detail: commandLine };
  const copy = { label: "Copy the command" };
  const other = { label: "Use another interpreter" };
  const choice = await vscode.window.showQuickPick([install, copy, other], {
    title: `Maskwright is not installed in ${python.executable}`,
  });
  if (choice === copy) {
    await vscode.env.clipboard.writeText(commandLine);
  } else if (choice === other) {
    await openInterpreterSetting();
  } else if (choice === install) {
    await run(new vscode.ProcessExecution(program, args, { cwd: packageFolder }));
  }
  return choice === install;
}

export async function openInterpreterSetting(): Promise<void> {
  await vscode.commands.executeCommand("workbench.action.openSettings", "maskwright.interpreter");
}

async function run(process: vscode.ProcessExecution): Promise<void> {
  const task = new vscode.Task(
    { type: "process" },
    vscode.TaskScope.Workspace,
    "Install",
    "Maskwright",
    process,
  );
  const execution = await vscode.tasks.executeTask(task);
  await new Promise<void>((resolve) => {
    const listener = vscode.tasks.onDidEndTask((event) => {
      if (event.execution === execution) {
        listener.dispose();
        resolve();
      }
    });
  });
}

function quoted(word: string): string {
  return /^[\w./=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
