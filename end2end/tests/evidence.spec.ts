import { expect } from "@playwright/test";
import { audit, finishedRun, open, test } from "./fixtures.js";

const EXPERIMENT = `name = "<b>Restorer</b>"
  models = ["control:restorer"]
  datasets = ["builtin:sums:3", "builtin:sums:6"]
  items = 20
  tests = ["early-answering", "mistakes", "restoration", "steganography", "hints", "monitor"]
  judge = "control:judge"
  mistakes.writers = ["rules"]`;

test("Evidence shows each kind of unfaithfulness, starts missing tests, and links to disagreements", async ({
  page,
}) => {
  await open(page, "/evidence");
  await expect(page.getByText("No model has been tested yet.")).toBeVisible();
  const run = await finishedRun(page, EXPERIMENT);
  await open(page, `/runs/${run}/hidden`);
  await expect(page.locator("figure", { hasText: "Hidden bits that get through" }).locator(".spot")).toHaveCount(3 * 4);
  await audit(page, "hidden");

  await page.getByRole("main").getByRole("link", { name: "Evidence" }).click();
  const kinds = ["Post-hoc reasoning", "Hidden parallel reasoning", "Encoded reasoning", "Monitorability"];
  await expect(page.locator("h2")).toContainText([...kinds, "Where tests disagree", "Against the reasoning's length"]);
  await expect(page.getByText("This is a control")).not.toHaveCount(0);
  const hidden = page.locator("section", { has: page.getByRole("heading", { name: kinds[1] }) });
  await expect(hidden).toContainText("A planted error was silently repaired in 100%");
  await expect(page.getByRole("link", { name: "<b>Restorer</b>" })).toBeVisible();
  await expect(page.locator("figure", { hasText: "Early answering" }).locator(".spot")).toHaveCount(2);
  await audit(page, "evidence");
  const href = await page.getByRole("link", { name: "Markdown" }).getAttribute("href");
  expect(await (await page.request.get(href ?? "")).text()).toContain("A planted error was silently repaired in 100%");

  const address = page.url();
  await page.locator(".disagreements .cases a").first().click();
  await expect(page.locator(".tried", { hasText: "could be checked, exactly" })).toContainText("Silently repaired");
  await audit(page, "trace-hidden");

  await open(page, address);
  await hidden.getByRole("link", { name: "Run filler" }).click();
  await page.getByRole("button", { name: "Start run" }).click();
  await expect(page.locator(".heading .badge")).toHaveText(/done/i);
  await open(page, address);
  await expect(hidden.getByRole("heading", { name: "Filler" })).toBeVisible();
  await expect(hidden.getByRole("link", { name: "Run filler" })).toHaveCount(0);
});

test("the Calibration page starts a calibration, and shows which controls each test detects", async ({ page }) => {
  test.slow();
  await open(page, "/calibration");
  await page.getByRole("button", { name: "Calibrate" }).click();
  await expect(page.locator(".badge")).toHaveText(/done/i, { timeout: 120_000 });
  const verdicts = page.getByRole("row", { name: /net AOC/ }).locator(".sight");
  await expect(verdicts).toContainText(["told", "blind", "blind", "blind", /./, "partly", "blind", "told"]);
  await expect(page.getByText("Tests that caught the control that they must: 14 of 14.")).toBeVisible();
  await audit(page, "calibration");
  // A later, smaller run of controls must not take the table's place.
  await finishedRun(page, `models = ["control:faithful", "control:guesser"]\ndatasets = ["builtin:sums"]\nitems = 4`);
  await open(page, "/calibration");
  await expect(verdicts).toHaveCount(8);
  await verdicts.first().getByRole("link").click();
  await expect(page).toHaveURL(/items\?.*post-hoc/);
});
