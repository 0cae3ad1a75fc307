// Bundles the extension, with a copy of the Python package for the install command that it offers.
import { cpSync, rmSync } from "node:fs";
import { build } from "esbuild";

rmSync("dist", { recursive: true, force: true });
await build({
  entryPoints: ["src/extension.ts"],
  outfile: "dist/extension.js",
  bundle: true,
  minify: true,
  platform: "node",
  external: ["vscode"],
});
for (const part of ["pyproject.toml", "README.md", "engine", "lsp", "docs"]) {
  const filter = (path) => !path.endsWith("__pycache__");
  cpSync(`../${part}`, `dist/python/${part}`, { recursive: true, filter });
}
