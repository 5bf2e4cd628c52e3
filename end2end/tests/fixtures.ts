/**
 * Playwright fixtures and helpers. Each test gets the real binary on an empty store, and fails on any console error or
 * any request to another origin.
 */

import { AxeBuilder } from "@axe-core/playwright";
import { test as base, expect, type Page } from "@playwright/test";
import { spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { createInterface } from "node:readline";

export const ROOT = path.resolve(import.meta.dirname, "../..");

/** A model with random weights. It writes nonsense quickly, which is enough where the results do not matter. */
export const TINY_MODEL = path.join(ROOT, "crates/engine/tests/fixtures/bf16");

/** Forces an answer, since random weights never finish a reply and give the options almost no probability. */
export const FORCED = "generation.unfinished = 'force-answer'\ngeneration.min_option_mass = 0";

interface Served {
  address: string;
  /** The owner's one-time sign-in link. It is empty without --auth. */
  invitation: string;
}

export const test = base.extend<{ hasSignIn: boolean; served: Served }>({
  hasSignIn: [false, { option: true }],
  served: async ({ hasSignIn }, use, info) => {
    const binary = path.resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug/throughline");
    const server = spawn(binary, ["serve", "--listen", "127.0.0.1:0", ...(hasSignIn ? ["--auth"] : [])], {
      env: { ...process.env, THROUGHLINE_HOME: info.outputPath("home"), THROUGHLINE_DATABASE_URL: "" },
      stdio: ["ignore", "pipe", "inherit"],
    });
    const [ended, lines] = [once(server, "exit"), createInterface(server.stdout)[Symbol.asyncIterator]()];
    const lastWord = async () => String((await lines.next()).value).replace(/.* /, "");
    await use({ address: await lastWord(), invitation: hasSignIn ? await lastWord() : "" });
    server.kill();
    await ended;
  },
  baseURL: ({ served }, use) => use(served.address),
  page: async ({ page, served }, use) => {
    const faults = watchFaults(page, served.address);
    await use(page);
    await page.close();
    expect(faults).toEqual([]);
  },
});

/** Collects a page's console errors and its requests to other origins. `expectRefusal` removes expected ones. */
export function watchFaults(page: Page, origin: string): string[] {
  const faults: string[] = [];
  FAULTS.set(page, faults);
  page.on("console", (message) => ["error", "warning"].includes(message.type()) && faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => `${request.url()}/`.startsWith(`${origin}/`) || faults.push(request.url()));
  return faults;
}

const FAULTS = new WeakMap<Page, string[]>();

/** Asserts that one of the page's requests failed with this status, and that nothing else went wrong. */
export async function expectRefusal(page: Page, status: number): Promise<void> {
  const faults = FAULTS.get(page) ?? [];
  await expect.poll(() => faults.length).toBeGreaterThan(0);
  expect(faults.splice(0).filter((fault) => !fault.includes(`status of ${status}`))).toEqual([]);
}

/** Loads a page from the server, and waits until it has hydrated. */
export async function open(page: Page, address: string): Promise<void> {
  await page.goto(address);
  await page.locator("body[data-ready]").waitFor();
}

/** Starts a run through the API, waits until it has `status`, and returns its id. */
export async function finishedRun(page: Page, toml: string, status = "done", timeout = 90_000): Promise<string> {
  const started = await page.request.post("/api/runs", { data: { toml } });
  expect(started.ok(), await started.text()).toBe(true);
  const { run } = (await started.json()) as { run: string };
  const current = async () =>
    ((await (await page.request.get(`/api/runs/${run}`)).json()) as { status: string }).status;
  await expect.poll(current, { timeout }).toBe(status);
  return run;
}

/**
 * Checks accessibility and overflow in the dark theme at 400 px and the light theme at 1400 px. Saves a screenshot of
 * each.
 */
export async function audit(page: Page, name: string): Promise<void> {
  for (const [colorScheme, width] of [
    ["dark", 400],
    ["light", 1400],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    await page.screenshot({ path: path.join(ROOT, `end2end/screenshots/${name}-${colorScheme}.png`), fullPage: true });
    expect.soft(await page.evaluate(() => document.documentElement.scrollWidth), name).toBeLessThanOrEqual(width);
    // Every rule still runs. These options only skip describing passed checks, and opening a second tab for frames,
    // which no page has.
    const axe = new AxeBuilder({ page }).options({ resultTypes: ["violations"] }).setLegacyMode();
    const { violations } = await axe.analyze();
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    const found = serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
    expect.soft(found, `${name}, ${colorScheme}`).toEqual([]);
  }
}
