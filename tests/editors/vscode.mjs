// Plays a user in VS Code, and prints as JSON what they saw.
// vscode.mjs SCENARIO CHROMIUM ADDRESS PROJECT SCRATCH
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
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
page.setDefaultTimeout(90_000);

const status = (text) => page.locator(".statusbar-item", { hasText: `Maskwright: ${text}` });
const squiggles = page.locator(".squiggly-error");
const popups = page.locator(".notification-toast", { hasText: /maskwright/i });
const textOf = async (locator) => (await locator.innerText()).replaceAll("\u00a0", " ");

async function open() {
  const payload = JSON.stringify([["openFile", `vscode-remote://${address}${project}/k.py`]]);
  const url = `http://${address}/?${new URLSearchParams({ folder: project, payload })}`;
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
    seen.lens = await textOf(page.locator(".codelens-decoration", { hasText: "Checked" }));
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
    await page.locator(".view-line", { hasText: /load.*in bounds/ }).waitFor();
    seen.afterSave = { squiggles: await squiggles.count(), popups: await popups.count() };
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
    await status("no Python").waitFor();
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
