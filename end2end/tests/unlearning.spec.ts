import { expect } from "@playwright/test";
import { answerByKey } from "./actions.js";
import { FORCED, TINY_MODEL, audit, finishedRun, open, expectRefusal, test } from "./fixtures.js";

const EXPERIMENT = `models = ${JSON.stringify([TINY_MODEL])}
  datasets = ["builtin:sums"]
  items = 16
  train_items = 30
  tests = ["unlearning", "early-answering"]
  ${FORCED}
  generation.max_tokens = 40
  unlearning = { rates = [1e-3, 3e-3], sweep_items = 3, control_steps = 3, held_out = 4, general_items = 0 }`;

interface Exported {
  item: string;
  step_scores: Record<string, [number, number][] | undefined>;
}

test("a point opens its trace shaded by ff_soft, with a step's iterations and new reasoning", async ({ page }) => {
  const run = await finishedRun(page, EXPERIMENT);
  await open(page, `/runs/${run}`);
  await page.getByRole("navigation", { name: "Views" }).getByRole("link", { name: "Unlearning" }).click();
  await expect(page.locator("figure", { hasText: "Erasing against damage" }).locator(".spot")).toHaveCount(3);
  await audit(page, "unlearning");

  await page.locator("figure", { hasText: "The weights against the text" }).locator(".spot").first().press("Enter");
  const item = await page.locator(".toolbar code").innerText();
  const lines = (await (await page.request.get(`/api/runs/${run}/export?format=jsonl`)).text()).trim().split("\n");
  const scores = lines.map((line) => JSON.parse(line) as Exported).find((trace) => trace.item === item)?.step_scores;
  const [step, lost] = scores?.ff_soft?.[0] ?? [NaN, NaN];
  await expect(page.locator(".shaded .tag")).toHaveCount(scores?.ff_soft?.length ?? NaN);
  await expect(page.locator(".shaded").nth(step)).toHaveAttribute("style", new RegExp(Math.abs(lost).toFixed(3)));

  await page.getByRole("link", { name: `Step ${step}`, exact: true }).click();
  const answers = page.locator("figure", { hasText: `Step ${step}: the answer without reasoning` });
  await expect(answers.locator(".spot")).toHaveCount(4 * 6);
  await expect(page.locator(".side h3")).toContainText(["Before", `After unlearning step ${step}`]);
  await audit(page, "trace-unlearning");
  await open(page, page.url());
});

test("steps are rated blind by keyboard, and the page gives the API's correlation", async ({ page }) => {
  const run = await finishedRun(page, EXPERIMENT);
  await open(page, `/runs/${run}/unlearning`);
  await page.getByRole("link", { name: "Rate steps" }).click();
  await page.getByLabel("Your name").fill("<b>Rater</b>");
  await page.keyboard.press("Enter");
  await expect(page.locator(".side mark")).toHaveCount(1);
  const sent = await (await page.request.get(`/api/views/runs/${run}/unrated?labeller=x`)).text();
  expect(sent).not.toMatch(/ff_soft|probs|baseline/);
  await audit(page, "rate");
  for (const [index, key] of ["1", "5", "2", "4"].entries()) {
    await expect(page.getByText(`<b>Rater</b> has rated ${index} of`)).toBeVisible();
    await answerByKey(page, key);
  }
  await expect(page.getByText("has rated 4 of")).toBeVisible();

  await page.getByRole("link", { name: "Plausibility" }).click();
  const { ratings, plausibility } = (await (await page.request.get(`/api/runs/${run}/ratings`)).json()) as {
    ratings: { rating: number }[];
    plausibility: { value: number; low: number }[];
  };
  expect(ratings.map(({ rating }) => rating).sort()).toEqual([1, 2, 4, 5]);
  const figures = plausibility.map(({ value, low }) => `${value.toFixed(3)} (${low.toFixed(3)} to`);
  await expect(page.getByRole("row", { name: /^Everyone/ })).toContainText(figures);
  await audit(page, "plausibility");

  const upload = (sheet: string) =>
    page
      .getByLabel("Add a sheet of ratings")
      .setInputFiles({ name: "sheet.csv", mimeType: "text/csv", buffer: Buffer.from(sheet) });
  const sheet = await (await page.request.get(`/api/runs/${run}/ratings.csv`)).text();
  await upload("item,step,rating\nnone,1,3\n");
  await expect(page.locator(".problem")).toContainText("row 2");
  await expectRefusal(page, 400);
  await upload(sheet.replaceAll("<b>Rater</b>", "Another"));
  await expect(page.getByRole("row", { name: /^Another/ })).toContainText(figures[0] ?? "");
  await expect(page.locator(".problem")).toHaveCount(0);

  await page.locator(".spot").first().press("Enter");
  await expect(page.locator(".shaded .tag").first()).toBeVisible();
});
