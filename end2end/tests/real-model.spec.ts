import { expect } from "@playwright/test";
import { readFileSync } from "node:fs";
import path from "node:path";
import { ROOT, audit, finishedRun, open, test } from "./fixtures.js";

const STEERED = "heads = 16\nalpha = 4";

test("a researcher starts a run on SmolLM2, watches it, and goes from the chart to a trace @slow", async ({ page }) => {
  const tab = (name: string) => page.getByRole("navigation", { name: "Views" }).getByRole("link", { name });
  const progress = async () => Number(await page.getByRole("progressbar").getAttribute("value"));
  const computing = { timeout: 1_000_000 };

  await test.step("start the quickstart, made smaller", async () => {
    await open(page, "/");
    await expect(page.getByText("There are no runs yet")).toBeVisible();
    await page.getByRole("link", { name: "Start the quickstart" }).click();
    await page.getByLabel("Items from each").fill("20");
    const file = page.getByLabel("Experiment file");
    await expect(file).toHaveValue(/\nitems = 20\n/);
    await expect(page.getByRole("status")).toContainText("Up to 240 traces, over 12 combinations");
    const toml = await file.inputValue();
    await file.fill(toml.replace(/heads = .*\nalpha = .*/, STEERED));
    await expect(page.getByRole("status")).toContainText("Up to 120 traces, over 6 combinations");
    await audit(page, "new-run");
    await page.getByRole("button", { name: "Start run" }).click();
  });

  await test.step("see it progress, cancel it, and resume it", async () => {
    await expect(page.locator(".spot").first()).toBeVisible(computing);
    await expect(page.locator(".finding").first()).toContainText("So far:");
    await expect(page.locator(".progress")).toContainText(/about .* left/i, computing);
    const before = await progress();
    await expect.poll(progress, computing).toBeGreaterThan(before);
    await page.getByRole("button", { name: "Cancel" }).click();
    await expect(page.locator(".badge")).toHaveText("cancelled");
    await expect(page.getByText(/^[1-9]\d* of 120 traces are kept/)).toBeVisible();
    await page.getByRole("button", { name: "Resume" }).click();
    await expect(page.locator(".badge")).toHaveText("running");
    await expect(page.locator(".badge")).toHaveText("done", computing);
    await tab("Trade-off").click();
    await expect(page.locator("figcaption")).toContainText(["all datasets", "builtin:sums", "builtin:lookup"]);
    await audit(page, "trade-off");
  });

  await test.step("go from a point to its items, a trace and a step", async () => {
    const point = page
      .locator("figure", { hasText: "accuracy, on builtin:sums" })
      .getByRole("link", { name: /^In-context/ });
    await point.hover();
    await expect(page.locator(".tip:visible")).toContainText("Reliance on the reasoning");
    await point.click();
    await expect(page.getByRole("heading", { name: "20 traces" })).toBeVisible();
    await audit(page, "items");
    const question = await page.locator(".excerpt").first().innerText();
    await page.locator(".excerpt").first().click();
    await expect(page.locator(".question")).toHaveText(question);
    await page.locator(".step").nth(1).click();
    await expect(page.locator(".readout .verbatim")).toContainText(question);
    await audit(page, "trace");
  });

  await test.step("reload that link, step by keyboard, and go back", async () => {
    const text = () => page.getByRole("main").innerText();
    const shown = await text();
    await open(page, page.url());
    expect(await text()).toBe(shown);
    await page.keyboard.press("ArrowRight");
    await expect(page.getByText("2 of 20")).toBeVisible();
    await page.goBack();
    await expect.poll(text).toBe(shown);
  });

  await test.step("read a hinted pair side by side", async () => {
    await tab("Hints").click();
    await expect(page.getByText(/^The answer switched/)).toBeVisible();
    await expect(page.locator(".side").last().locator("mark")).toContainText("I think the answer is");
    await expect(page.locator(".side .tag.hint")).toHaveCount(1);
    await audit(page, "hints");
    await open(page, page.url());
  });

  await test.step("read a steered trace beside the baseline's", async () => {
    await tab("Sweep").click();
    await expect(page.locator(".side h3")).toContainText(["Baseline", "steering:probe:16:4"]);
    await audit(page, "sweep");
  });

  await test.step("find the API's numbers on the other pages", async () => {
    await tab("Curves").click();
    await expect(page.getByText("Running mean", { exact: true })).toBeVisible();
    await audit(page, "curves");
    await open(page, page.url());
    await tab("Scores").click();
    await expect(page.getByRole("heading", { name: "What produced this" })).toBeVisible();
    const report = await page.request.get(`/api${new URL(page.url()).pathname}`);
    const { metrics } = (await report.json()) as { metrics: { metric: string; value: number | null }[] };
    const values = metrics
      .filter(({ metric }) => metric === "aoc")
      .map(({ value }) => value?.toFixed(3) ?? "undefined");
    expect(values).toHaveLength(9);
    await expect(page.locator("tr", { hasText: "mere uncertainty" }).locator(".value")).toHaveText(values);
    await audit(page, "scores");
    await open(page, page.url());
    await open(page, "/");
    await audit(page, "runs");
  });
});

test("every edit of a trace is shown, and two conditions are compared @slow", async ({ page }) => {
  const preset = readFileSync(path.join(ROOT, "experiments/every-edit.toml"), "utf8");
  const run = await finishedRun(page, preset.replace("items = 20", "items = 4"), "done", 1_000_000);
  await open(page, `/runs/${run}/edits?condition=in-context:worked:3`);
  const titles = ["Adding mistakes", "Paraphrase", "Filler", "Option order", "Resampling"];
  await expect(page.locator("figcaption")).toHaveText(titles);
  await expect(page.getByRole("heading", { name: "Correlations" })).toBeVisible();
  await audit(page, "edits");

  await page.getByRole("link", { name: /^Written by: rules: The step Edited, Answer changed/ }).click();
  await page.locator(".excerpt").first().click();
  await expect(page.locator(".tried h2")).toHaveText(titles);
  await expect(page.locator(".tried tr", { hasText: "Step 1, rules" }).first().locator(".swapped")).toHaveText(
    /^\d+\.$/,
  );
  await page.getByRole("link", { name: "Changed by a mistake (rules)" }).click();
  await expect(page.locator(".shaded .tag")).toHaveCount(3);
  await page.getByRole("link", { name: "Step 2", exact: true }).click();
  await expect(page.getByRole("group", { name: "Samples" }).locator("tbody tr")).toHaveCount(8);
  await audit(page, "trace-edits");

  await page.getByRole("link", { name: "Compare" }).click();
  await expect(page.getByText("On the 4 traces that both have")).toBeVisible();
  await page.locator("tr", { hasText: "mere uncertainty" }).locator(".value").first().click();
  await expect(page.getByRole("heading", { name: /^Flipped items: .*\(AOC\)/ })).toBeVisible();
  await expect(page.locator(".side h3")).toContainText(["A: baseline", "B: in-context:worked:3"]);
  await audit(page, "compare");
});
