/** Things that people do on several pages: signing in, commenting, answering a case. */

import { type Browser, expect, type Locator, type Page } from "@playwright/test";
import { open, watchFaults } from "./fixtures.js";

/** Opens a page in a new browser context with no cookies. Returns the page and its list of faults. */
export async function newVisitor(browser: Browser, address: string): Promise<[Page, string[]]> {
  const page = await (await browser.newContext({ baseURL: address })).newPage();
  return [page, watchFaults(page, address)];
}

/** Signs in by an invitation's link. With no `name`, it keeps the name that the invitation gives. */
export async function signIn(page: Page, link: string, name?: string): Promise<void> {
  await open(page, link);
  await (name ? page.getByLabel("Your name").fill(name) : undefined);
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.waitForURL("/");
}

/** Sends JSON to the API as the page's user, and returns the reply. */
export async function post<Reply>(page: Page, path: string, data: object = {}): Promise<Reply> {
  const response = await page.request.post(path, { data });
  expect(response.ok(), await response.text()).toBe(true);
  return (await response.json()) as Reply;
}

/** Has the owner invite somebody, and returns the invitation's link. */
export async function invitation(owner: Page, name: string, role: string): Promise<string> {
  return (await post<{ path: string }>(owner, "/api/people", { name, role })).path;
}

/** Reads the secret that the dialog shows, and closes the dialog. */
export async function secret(page: Page): Promise<string> {
  const text = await page.getByRole("dialog").getByLabel("Copy it now").inputValue();
  await page.keyboard.press("Escape");
  return text;
}

export function button(within: Page | Locator, name: string): Locator {
  return within.getByRole("button", { name, exact: true });
}

export async function comment(within: Page | Locator, text: string): Promise<void> {
  await within.getByLabel("Add a comment").fill(text);
  await button(within, "Comment").click();
  await expect(within.locator(".comment").last()).toContainText(text);
}

/** Answers a labelling or rating case, once the buttons accept an answer again. */
export async function answerByKey(page: Page, key: string): Promise<void> {
  await expect(page.locator(`.answers [data-key="${key}"]`)).toBeEnabled();
  await page.keyboard.press(key);
}

/** Holds back the page's requests to `url`, as a slow network would. Call the result to let them through. */
export async function hold(page: Page, url: string): Promise<() => void> {
  let release = () => {};
  const released = new Promise<void>((resolve) => (release = resolve));
  await page.route(url, (route) => released.then(() => route.continue()));
  return release;
}
