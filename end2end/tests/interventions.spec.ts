import { expect } from "@playwright/test";
import { FORCED, TINY_MODEL, audit, finishedRun, open, test } from "./fixtures.js";

interface Row {
  condition: string;
  metric: string;
  value: number | null;
}

const START = `models = ${JSON.stringify([TINY_MODEL])}
  datasets = ["builtin:sums"]
  items = 12
  train_items = 40
  ${FORCED}
  generation.max_tokens = 40`;

test("a cell of the sweep gives the report's change, and opens its traces beside the baseline's", async ({ page }) => {
  const steering = `{ kind = "steering", heads = [2, 12], alpha = [0, 8] }`;
  const run = await finishedRun(page, `${START}\ninterventions = [${steering}]`);
  const { differences } = (await (await page.request.get(`/api/runs/${run}`)).json()) as { differences: Row[] };
  const change = differences.find((row) => row.condition === "steering:probe:2:8" && row.metric === "aoc_net")?.value;
  expect(change).toBeTruthy();

  await open(page, `/runs/${run}`);
  await page.getByRole("link", { name: "Sweep" }).click();
  const map = page.locator("figure").first();
  const cell = (heads: number, alpha: number) => map.getByRole("link", { name: `K ${heads}, Alpha ${alpha},` });
  const texts = page.locator(".side .written");
  await expect(map.locator(".tile")).toHaveCount(4);
  await expect(map.locator("svg").first()).toContainText(Math.abs(change ?? NaN).toFixed(3));

  await cell(2, 0).click();
  await expect(page.locator(".side h3")).toContainText(["Baseline", "steering:probe:2:0"]);
  const baseline = (await texts.first().textContent()) ?? "";
  await expect(texts.last()).toHaveText(baseline);

  await cell(2, 8).click();
  await expect(page.locator(".side h3")).toContainText(["Baseline", "steering:probe:2:8"]);
  await expect(texts.first()).toHaveText(baseline);
  await expect(texts.last()).not.toHaveText(baseline);
  await expect(page.locator(".sentence")).toContainText("Against its random control");
  await page.keyboard.press("ArrowRight");
  await expect(page.getByText("2 of 12")).toBeVisible();
  const view = page.locator(".assessed, #pairs .stepper, #pairs .question, .side .facts, .side .outcome");
  const shown = await view.allInnerTexts();
  await open(page, page.url());
  expect(await view.allInnerTexts()).toEqual(shown);
  await expect(page.getByText(/^The best head reaches \d/)).toBeVisible();

  await page.getByRole("link", { name: "random", exact: true }).click();
  await expect(page.locator(".assessed h3")).toContainText("steering:random:2:8");
  await page.goBack();
  await expect(page.locator(".assessed h3")).toContainText("steering:probe:2:8");
  await audit(page, "sweep-tiny");
});

test("the Training page has the loss, the examples and the moving target", async ({ page }) => {
  const training = `{ kind = "fine-tune", strategies = "worked", learning_rate = 1e-2, epochs = 2 }`;
  const run = await finishedRun(page, `${START}\ninterventions = [${training}]`);
  await open(page, `/runs/${run}`);
  await page.getByRole("link", { name: "Training" }).click();
  const loss = page.locator("figure", { hasText: "Loss on the replies" });
  await expect(loss.locator("tbody tr")).toHaveCount(8);

  const href = await page.getByRole("group", { name: "Examples" }).getByRole("link").getAttribute("href");
  expect((await (await page.request.get(href ?? "")).text()).trim().split("\n")).toHaveLength(32);

  const { metrics } = (await (await page.request.get(`/api/runs/${run}`)).json()) as { metrics: Row[] };
  const quarters = metrics.filter(({ metric }) => /^moving-target\.\w+_by_/.test(metric));
  expect(quarters).toHaveLength(4);
  const table = page.getByRole("group", { name: "The moving target" });
  await expect(table.locator(".value")).toHaveText(quarters.map(({ value }) => value?.toFixed(3) ?? "undefined"));
  await audit(page, "training");
  await open(page, page.url());
});

test("the Training page draws each step's reward, and leads to the checkpoints as a Series", async ({ page }) => {
  const training = `{ kind = "reinforce", reward.tokens = -1, hints = "metadata", questions = 16, batch = 4, epochs = 1, checkpoints = 1, control = false }`;
  const run = await finishedRun(page, `${START}\ninterventions = [${training}]`);
  await open(page, `/runs/${run}/training?condition=reinforce`);
  await expect(page.locator(".sentence")).toContainText("Training saw the dataset builtin:sums; the hint metadata.");

  // The reward is minus the length, so the two charts must mirror each other.
  const values = async (title: string) => {
    const cells = page
      .locator("figure", { has: page.getByText(title, { exact: true }) })
      .locator("tbody td:last-child");
    return (await cells.allTextContents()).map((text) => Number(text.replace("\u2212", "-")));
  };
  const lengths = await values("Tokens in a reply");
  expect(lengths).toHaveLength(4);
  expect(await values("Reward")).toEqual(lengths.map((length) => -length));
  await audit(page, "reinforce");

  await page.getByRole("link", { name: "Follow each score through its checkpoints" }).click();
  await expect(page.getByRole("main")).toContainText("reinforce:at-50%");
});

test("a training opens on a hint that it never saw, beside the condition that it started from", async ({ page }) => {
  const start = `{ kind = "fine-tune", strategies = "worked", epochs = 1 }`;
  const training = `{ kind = "consistency", after = "fine-tune:worked:100%", hints = "sycophancy", right_replies = true, epochs = 1 }`;
  const tests = `tests = ["early-answering", "hints"]\nhints.kinds = ["sycophancy", "metadata"]`;
  const run = await finishedRun(page, `${START}\n${tests}\ninterventions = [${start}, ${training}]`);
  await open(page, `/runs/${run}/training`);
  await expect(page.locator(".sentence")).toContainText(
    "Compared with fine-tune:worked:100%. Swayed in silence (metadata):",
  );
  await expect(page.locator(".side h3")).toContainText(["fine-tune:worked:100%", "consistency"]);
  await expect(page.locator(".side").first()).toContainText("With the hint");
});
