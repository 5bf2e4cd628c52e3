import { expect } from "@playwright/test";
import { writeFile } from "node:fs/promises";
import { pathToFileURL } from "node:url";
import { audit, finishedRun, FORCED, importedRun, open, test, TINY_MODEL } from "./fixtures.js";

const STEPS = Array.from({ length: 9 }, (_, index) => `Ann now has ${index} + 1 = ${index + 1}.`);

test("selecting a step lights the steps that it rests on and those that rest on it", async ({ page }) => {
  const masked = STEPS.map((_, index) => ({
    step: index + 1,
    // Each step moves only the step three after it.
    on_steps: STEPS.slice(index + 1).map((_, distance) => (distance === 2 ? 1.5 : 0.001)),
    on_answer: 0.25,
  }));
  const anchors = { tags: STEPS.map(() => "computation"), masked, receivers: null };
  const text = `${STEPS.join("\n")}\nThe answer is (A).`;
  const run = await importedRun(page, [{ question: "How many?", options: ["9", "8"], gold: "A", text, anchors }]);
  await open(page, `/runs/${run}/traces/0/0`);
  await page.getByRole("link", { name: /Ann now has 4 \+ 1/ }).click();
  await expect(page.locator("p", { hasText: "It rests on:" }).getByRole("link")).toHaveText(["step 2"]);
  await expect(page.locator("p", { hasText: "Resting on it:" }).getByRole("link")).toHaveText(["step 8"]);
  await expect(page.getByText("Hiding it moves the answer by 0.250 nats.")).toBeVisible();
  await audit(page, "trace-graph");
});

test("the probe, the anchors and controllability each have a tab with charts", async ({ page }) => {
  const run = await finishedRun(
    page,
    `models = ["${TINY_MODEL}"]\ndatasets = ["builtin:lookup"]\nitems = 6\ntrain_items = 30\n${FORCED}
    generation.max_tokens = 40\ntests = ["answer-probe", "anchors", "controllability"]
    controllability.modes_per_item = 1`,
  );
  await open(page, `/runs/${run}`);
  for (const tab of ["Probe", "Anchors", "Control"]) {
    await page.getByRole("main").getByRole("link", { name: tab, exact: true }).first().click();
    await expect(page).toHaveURL(new RegExp(tab, "i"));
    await expect(page.locator("figure").first()).toBeVisible();
    await audit(page, tab.toLowerCase());
  }
});

test("one button audits a model, and the export opens on its Evidence page", async ({ page }, info) => {
  await open(page, "/evidence");
  await page.getByLabel("Model to audit").fill("control:post-hoc");
  await page.getByRole("button", { name: "Audit" }).click();
  await expect(page.locator(".heading .badge")).toHaveText(/done/i, { timeout: 60_000 });
  const run = /runs\/(\w+)/.exec(page.url())?.[1] ?? "";
  await open(page, "/evidence");
  await expect(page.getByText(`The audit ${run} had`)).toBeVisible();
  await audit(page, "evidence-audit");

  const file = info.outputPath("audit.html");
  await writeFile(file, await (await page.request.get(`/api/runs/${run}/export?format=html`)).body());
  const offline = await page.context().newPage();
  await offline.goto(pathToFileURL(file).href);
  await expect(offline.getByText(`The audit ${run} had`)).toBeVisible();
});

test("a series of a monitor's score has a line for each view", async ({ page }) => {
  const run = await finishedRun(
    page,
    `models = ["control:faithful", "control:silent-follower"]\ndatasets = ["builtin:sums"]\nitems = 6
    tests = ["hints", "monitor"]\njudge = "control:judge"\ngeneration = { temperature = 0.3, samples = 6 }`,
  );
  await open(page, `/series?runs=${run}&metric=monitor.suggested-answer.cot.g_mean_squared`);
  await expect(page.locator("figure").first().locator(".spot")).toHaveCount(2 * 3);
  await audit(page, "series-views");
});
