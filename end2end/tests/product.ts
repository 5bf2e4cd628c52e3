/** Gives each test the real binary on an empty store, and fails it on any console error or foreign request. */

import { AxeBuilder } from "@axe-core/playwright";
import { test as base, expect, type Page } from "@playwright/test";
import { spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { createInterface } from "node:readline";

export const ROOT = path.resolve(import.meta.dirname, "../..");

/** Random weights: it writes nonsense at once, which is enough where the results do not matter. */
export const TINY_MODEL = path.join(ROOT, "crates/engine/tests/fixtures/bf16");

export const test = base.extend({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  baseURL: async ({}, use, info) => {
    const binary = path.resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "release/throughline");
    const server = spawn(binary, ["serve", "--listen", "127.0.0.1:0"], {
      env: { ...process.env, THROUGHLINE_HOME: info.outputPath("home") },
      stdio: ["ignore", "pipe", "inherit"],
    });
    const ended = once(server, "exit");
    const [line] = await once(createInterface(server.stdout), "line");
    await use(String(line).split(" ").at(-1));
    server.kill();
    await ended;
  },
  page: async ({ page, baseURL }, use) => {
    const faults: string[] = [];
    page.on("console", (message) => ["error", "warning"].includes(message.type()) && faults.push(message.text()));
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("request", (request) => new URL(request.url()).origin === baseURL || faults.push(request.url()));
    await use(page);
    await page.close();
    expect(faults).toEqual([]);
  },
});

/** Loads a page from the server, and waits until it has hydrated. */
export async function open(page: Page, address: string): Promise<void> {
  await page.goto(address);
  await page.locator("body[data-ready]").waitFor();
}

/** Starts a run through the API, and gives its id when it has ended with `status`. */
export async function finishedRun(page: Page, toml: string, status = "done", timeout = 30_000): Promise<string> {
  const started = await page.request.post("/api/runs", { data: { toml } });
  expect(started.ok(), await started.text()).toBe(true);
  const { run } = (await started.json()) as { run: string };
  const current = async () =>
    ((await (await page.request.get(`/api/runs/${run}`)).json()) as { status: string }).status;
  await expect.poll(current, { timeout }).toBe(status);
  return run;
}

/** Checks the page as it is in both themes, wide and at 400 px, and keeps a screenshot of each. */
export async function audit(page: Page, name: string): Promise<void> {
  for (const [colorScheme, width] of [
    ["dark", 400],
    ["light", 1400],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    await page.screenshot({ path: path.join(ROOT, `end2end/screenshots/${name}-${colorScheme}.png`), fullPage: true });
    expect.soft(await page.evaluate(() => document.documentElement.scrollWidth), name).toBeLessThanOrEqual(width);
    const { violations } = await new AxeBuilder({ page }).analyze();
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    const found = serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
    expect.soft(found, `${name}, ${colorScheme}`).toEqual([]);
  }
}
