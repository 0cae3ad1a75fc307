// Plays a user in VS Code, and prints as JSON what they saw.
// vscode.mjs SCENARIO CHROMIUM ADDRESS PROJECT SCRATCH
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const { chromium } = createRequire(new URL("../../vscode-extension/", import.meta.url))(
  "playwright-core",
);
const [scenario, executablePath, address, project, scratch] = process.argv.slice(2);

const browser = await chromium.launch({
  executablePath,
  args: [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
  ],
});
const page = await browser.newPage({ viewport: { width: 1200, height: 760 } });
page.setDefaultTimeout(60_000);

const status = (text) => page.locator(".statusbar-item", { hasText: `Maskwright: ${text}` });
const squiggles = page.locator(".squiggly-error");
const popups = page.locator(".notification-toast", { hasText: /maskwright/i });
const textOf = async (locator) => (await locator.innerText()).replaceAll("\u00a0", " ");

async function open() {
  const payload = JSON.stringify([["openFile", `vscode-remote://${address}${project}/k.py`]]);
  const workspace = `${scratch}/both.code-workspace`;
  const opened = existsSync(workspace) ? { workspace } : { folder: project };
  const url = `http://${address}/?${new URLSearchParams({ ...opened, payload })}`;
  for (let attempt = 0; ; attempt++) {
    try {
      return await page.goto(url);
    } catch (error) {
      if (attempt > 120) throw error;
      await sleep(500); // the server is still starting
    }
  }
}

async function pointAt(locator) {
  const box = await locator.boundingBox();
  await page.mouse.move(box.x + 20, box.y + box.height / 2, { steps: 3 });
}

async function pick(keys, text, shown = text) {
  await page.keyboard.press(keys);
  await page.locator(".quick-input-widget:visible").waitFor();
  await page.keyboard.type(text);
  await choose(shown);
}

async function choose(text) {
  await page.locator(".quick-input-list .monaco-list-row", { hasText: text }).first().click();
}

const line = (text) => page.locator(".view-line", { hasText: text }).first();
const lens = (text) => page.locator(".codelens-decoration", { hasText: text });
const problems = (counts) => page.locator("#status\\.problems", { hasText: counts });
const shot = (name) => page.screenshot({ path: `${scratch}/${name}.png` });

const scenarios = {
  async trustAndFix() {
    const seen = {};
    await status("workspace not trusted").waitFor();
    await page.locator(".view-line").first().click();
    await page.keyboard.press("Control+s");
    await status("workspace not trusted").click();
    const trust = page.getByRole("button", { name: /^Trust(?! )|^Trust,/ }).first();
    await trust.waitFor();
    seen.untrusted = { ran: existsSync(`${scratch}/ran`), squiggles: await squiggles.count() };
    await trust.click();
    await page.getByText("You trust this folder").waitFor();
    await page.locator(".monaco-modal-editor-block .codicon-close:visible").first().click();

    await status("1 error").waitFor();
    await page.locator(".view-line", { hasText: /out.of.bounds/ }).waitFor();
    seen.lines = await textOf(page.locator(".view-lines").first());
    seen.lens = await textOf(page.locator(".codelens-decoration", { hasText: /^\s*Checked/ }));
    await pointAt(squiggles.first());
    seen.hover = await textOf(page.locator(".monaco-hover", { hasText: "attempted" }));
    await page.screenshot({ path: `${scratch}/hover.png` });

    await page.mouse.down();
    await page.mouse.up();
    await page.keyboard.press("Control+.");
    await page.locator(".action-widget .monaco-list-row", { hasText: "inside" }).first().waitFor();
    await page.screenshot({ path: `${scratch}/actions.png` });
    await page.keyboard.press("Enter");
    await page.locator(".view-line", { hasText: /load.*mask=inside/ }).waitFor();
    await page.keyboard.press("Control+s");
    await status("1/1 kernels checked").waitFor();
    await page.locator(".view-line", { hasText: /load.*in.bounds/ }).waitFor();
    seen.afterSave = { squiggles: await squiggles.count(), popups: await popups.count() };
    return seen;
  },

  async understanding() {
    const seen = {};
    await status("1/1 kernels checked").waitFor();
    const started = readFileSync(`${scratch}/ran`, "utf8");
    await line("inside =").getByText("offsets").hover({ position: { x: 25, y: 8 } });
    seen.variable = await textOf(page.locator(".monaco-hover", { hasText: "int32" }));
    await shot("variable");
    await line("def double").getByText("double_kernel").hover();
    seen.resources = await textOf(page.locator(".monaco-hover", { hasText: "regs" }));
    await shot("resources");

    await line("inside =").click({ position: { x: 500, y: 8 } });
    await page.keyboard.type(" + 9");
    await page.keyboard.press("Escape");
    await status("2 errors").waitFor();
    seen.saved = readFileSync(`${project}/k.py`, "utf8").includes("+ 9");
    await pointAt(squiggles.first());
    await page.locator(".monaco-hover", { hasText: "past its last" }).waitFor();
    await shot("typing");
    await page.locator(".monaco-hover .code-link").click();
    const preview = page.locator(".tab", { hasText: "Preview out-of-bounds.md" });
    await preview.waitFor();
    await sleep(2000);
    await shot("page");
    // By mouse: the preview's frame swallows keys until it has closed.
    await preview.click({ button: "middle" });
    await preview.waitFor({ state: "hidden" });

    await line("tl.store").click({ position: { x: 45, y: 8 } });
    await pick("F1", "Maskwright: Show Compiled Kernel");
    await choose("PTX");
    await page.locator(".tab", { hasText: "k.ptx" }).waitFor();
    await line("st.global").waitFor();
    await shot("compiled");

    mkdirSync(`${project}/.vscode`);
    const settings = { "maskwright.inlayHints": false, "maskwright.shapeHints": true };
    writeFileSync(`${project}/.vscode/settings.json`, JSON.stringify(settings));
    await line(/offsets.*int32\[64\]/).waitFor();
    await shot("shapes");
    seen.restarted = readFileSync(`${scratch}/ran`, "utf8") !== started;
    return seen;
  },

  async folders() {
    await status("1 warning").waitFor();
    await shot("warning");
    await pick("Control+p", "second.py");
    await status("no Triton").click();
    await page.locator(".quick-input-widget:visible").waitFor();
    await page.keyboard.type(`${project}/.venv/bin/python\n`);
    await status("1 error").waitFor();
    await pick("Control+p", "cells.ipynb");
    const inCell = page.locator(".notebookOverlay .squiggly-error");
    await inCell.waitFor();
    await shot("notebook");

    await page.locator(".notebookOverlay .view-line", { hasText: "import torch" }).click();
    await page.keyboard.press("End");
    await page.keyboard.type("  # typed");
    await sleep(1500); // past the pause after which an edit is checked
    await inCell.waitFor();
    await page.locator(".notebookOverlay .view-line", { hasText: /out.of.bounds/ }).waitFor();
    await page.keyboard.press("Control+s");
    await problems("2 1").waitFor();
    await page.locator(".tab:not(.dirty)", { hasText: "cells.ipynb" }).click({ button: "middle" });
    await problems("1 1").waitFor();
    await pick("Control+p", "cells.ipynb");
    await inCell.waitFor();
    return { popups: await popups.count() };
  },

  async files() {
    await lens("from tests").waitFor();
    writeFileSync(`${project}/tests/size.txt`, "100");
    await status("1 error").waitFor();
    renameSync(`${project}/tests`, `${scratch}/away`);
    await lens("from inferred calls").waitFor();
    renameSync(`${scratch}/away`, `${project}/tests`);
    await status("1 error").waitFor();

    await line("x = tl.load").click({ position: { x: 120, y: 8 } });
    await page.keyboard.press("End");
    await page.keyboard.type("  # maskwright: ignore[out-of-bounds");
    await status("1 error").waitFor({ state: "hidden" });
    await line("y = torch").click({ position: { x: 500, y: 8 } });
    await page.keyboard.type(".float()");
    await status("edits not checked").waitFor();
    await lens("Not checked since the latest edits").first().waitFor();
    return {};
  },

  async pictures() {
    await status("1 error, 1 warning").waitFor();
    await lens("Checked with").first().waitFor();
    const seen = { hint: await textOf(line(/out.of.bounds/)) };
    const targets = {
      overrun: [line("x = tl.load").getByText("load"), "img"],
      proof: [line("v = tl.load").getByText("load"), ":text('Proved')"],
      result: [line("tl.store(out").getByText("store"), "img"],
      variable: [line("tl.arange").getByText("cols"), ":text('int32')"],
      launch: [line("rows_kernel[").getByText("rows_kernel"), ":text('Checked with')"],
    };
    for (const theme of ["Light Modern", "Dark Modern"]) {
      const settings = JSON.stringify({ "workbench.colorTheme": `Default ${theme}` });
      writeFileSync(`${project}/.vscode/settings.json`, settings);
      await page.locator(`.monaco-workbench.${theme[0] === "L" ? "vs" : "vs-dark"}`).waitFor();
      for (const [name, [target, inside]] of Object.entries(targets)) {
        await target.first().hover({ position: { x: 45, y: 8 }, force: true });
        await page.locator(`.monaco-hover:visible ${inside}`).first().waitFor();
        await sleep(300); // it fades in
        await shot(`${name} ${theme}`);
        await page.mouse.move(0, 0);
        await page.locator(".monaco-hover:visible").waitFor({ state: "hidden" });
      }
    }

    await line("tl.store(out").getByText("store").click();
    await page.keyboard.press("Control+.");
    await page.locator(".action-widget .monaco-list-row", { hasText: "as a test" }).waitFor();
    await page.keyboard.press("Enter");
    await page.locator(".tab", { hasText: "test_" }).waitFor();
    await sleep(500);
    await shot("test");
    return seen;
  },

  async interpreters() {
    await status("not installed").click();
    const offer = page.locator(".quick-input-list .monaco-list-row", {
      hasText: "Install Maskwright",
    });
    const command = await textOf(offer.locator(".quick-input-list-label-meta"));
    await page.keyboard.press("Escape");

    writeFileSync(`${scratch}/selected`, `${project}/.venv/bin/python`);
    await status("1 error").waitFor();

    process.kill(Number(readFileSync(`${scratch}/ran`, "utf8")), "SIGKILL");
    await status("1 error").waitFor({ state: "hidden" });
    await status("1 error").waitFor();

    mkdirSync(`${project}/.vscode`);
    writeFileSync(`${project}/.vscode/settings.json`, '{"maskwright.interpreter": "gone/python"}');
    await status("no Python at gone/python").waitFor();
    await squiggles.waitFor({ state: "hidden" });
    return { command, popups: await popups.count() };
  },
};

try {
  await open();
  console.log(JSON.stringify(await scenarios[scenario]()));
} catch (error) {
  await page.screenshot({ path: `${scratch}/failure.png` });
  throw error;
} finally {
  await browser.close();
}
