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
import { newDatabase, TlsProxy } from "./proxy.js";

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
    const built = path.resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug/throughline");
    const proxy = hasSignIn && process.env.THROUGHLINE_TEST_PROXY ? await TlsProxy.plan() : undefined;
    const access = proxy ? ["--public-url", proxy.address] : hasSignIn ? ["--auth"] : [];
    const database = proxy ? newDatabase() : "";
    const server = spawn(
      process.env.THROUGHLINE_TEST_BINARY ?? built,
      ["serve", "--listen", "127.0.0.1:0", ...access],
      {
        env: { ...process.env, THROUGHLINE_HOME: info.outputPath("home"), THROUGHLINE_DATABASE_URL: database },
        stdio: ["ignore", "pipe", "inherit"],
      },
    );
    const [ended, lines] = [once(server, "exit"), createInterface(server.stdout)[Symbol.asyncIterator]()];
    const lastWord = async () => String((await lines.next()).value).replace(/.* /, "");
    const [address, invitation] = [await lastWord(), hasSignIn ? await lastWord() : ""];
    await proxy?.start(address);
    await use({ address: proxy?.address ?? address, invitation });
    await proxy?.stop();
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
  // Unlike Chromium, Firefox does not write a refused request to the console.
  if (process.env.FIREFOX) {
    page.on("response", (response) => {
      if (response.status() >= 400) faults.push(`Failed to load resource: status of ${response.status()}`);
    });
  }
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

/** Forgets the console errors of requests that a test has made fail on purpose. Any other fault stays. */
export function forgetFailedRequests(page: Page): void {
  const faults = FAULTS.get(page) ?? [];
  faults.splice(0, faults.length, ...faults.filter((fault) => !fault.startsWith("Failed to load resource")));
}

/** Loads a page from the server, and waits until it has hydrated. */
export async function open(page: Page, address: string): Promise<void> {
  await page.goto(address);
  await page.locator("body[data-ready]").waitFor();
}

/** Imports these records as JSON Lines, and returns the run's id. */
export async function importedRun(page: Page, records: object[]): Promise<string> {
  const data = records.map((record) => JSON.stringify(record)).join("\n");
  const imported = await page.request.post("/api/imports/file?name=mine.jsonl", { data });
  expect(imported.ok(), await imported.text()).toBe(true);
  return ((await imported.json()) as { run: string }).run;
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
    const file = path.join(ROOT, `end2end/screenshots/${name}-${colorScheme}.png`);
    // In Firefox, Playwright takes a screenshot by adding a style, which the page's security policy refuses.
    await (process.env.FIREFOX ? undefined : page.screenshot({ path: file, fullPage: true }));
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
