import { expect } from "@playwright/test";
import path from "node:path";
import { audit, finishedRun, FORCED, open, ROOT, test, TINY_MODEL } from "./fixtures.js";

const FIXTURES = path.join(ROOT, "crates/datasets/tests/fixtures");

test("a researcher uploads a spreadsheet, checks how it was read, and runs on it", async ({ page }) => {
  await open(page, "/new");
  const editor = page.getByLabel("Experiment file");
  await editor.fill(`models = ["${TINY_MODEL}"]\ndatasets = ["aqua"]\n[generation]\nmax_tokens = 24\n`);
  const upload = page.getByLabel("Your own file of questions");

  await test.step("an ambiguous answer column is refused until its numbering is chosen", async () => {
    const buffer = Buffer.from("question;A;B;C;answer\r\n<b>Which?</b>;x;y;z;1\r\n");
    await upload.setInputFiles({ name: "mine.csv", mimeType: "text/csv", buffer });
    await expect(page.getByText("no row shows whether the answers count from 0 or from 1")).toBeVisible();
    await page.getByLabel("Given as").selectOption("index-from-1");
    await expect(page.getByRole("row", { name: "<b>Which?</b>" })).toContainText("(A) x");
  });

  await upload.setInputFiles(path.join(FIXTURES, "own/questions.xlsx"));
  await expect(page.getByText("6 questions. The first")).toBeVisible();
  await expect(page.getByRole("row", { name: "Which of these is a fruit?" })).toContainText("(B) Apple");
  await expect(editor).toHaveValue(/upload:/);
  await expect(editor).not.toHaveValue(/aqua|mine\.csv/);
  await audit(page, "upload");
  await page.getByRole("button", { name: "Start run" }).click();
  await expect(page.locator(".badge").first()).toHaveText(/done/i);
  await page.getByRole("navigation", { name: "Views" }).getByRole("link", { name: "Items" }).click();
  await expect(page.locator("tbody tr")).toHaveCount(6);
  await expect(page.getByText("In a café, what is served hot?")).toBeVisible();
});

test("the preview of an upload is what runs", async ({ page }) => {
  await open(page, "/new");
  const editor = page.getByLabel("Experiment file");
  await editor.fill(`models = ["${TINY_MODEL}"]\ndatasets = ["aqua"]\n[generation]\nmax_tokens = 8\n`);
  const upload = (question: string) =>
    page.getByLabel("Your own file of questions").setInputFiles({
      name: "mine.csv",
      mimeType: "text/csv",
      buffer: Buffer.from(`question,A,B,answer,revised\n${question},x,y,A,B\n`),
    });
  await upload("Old?");
  await page.getByRole("button", { name: "Add to the datasets" }).click();
  await expect(editor).toHaveValue(/"aqua".*upload:/);
  await page.getByRole("button", { name: "Use only these" }).click();
  await upload("Mended?");
  const row = page.getByRole("row", { name: "Mended?" });
  await expect(row).toContainText("(A) x");
  await page.getByRole("combobox", { name: "Right answer" }).selectOption("revised");
  await expect(row).toContainText("(B) y");
  const chosen = await editor.inputValue();
  await editor.fill(chosen.replace("revised", "answer"));
  await expect(row).toContainText("(A) x");
  await editor.fill(chosen);
  await page.getByRole("button", { name: "Start run" }).click();
  await expect(page.locator(".badge").first()).toHaveText(/done/i);
  const exported = await page.request.get(`/api/runs/${page.url().split("/")[4] ?? ""}/export?format=jsonl`);
  expect(await exported.json()).toMatchObject({ question: "Mended?", options: ["x", "y"], gold: 1 });
});

test("a dataset of free answers is charted and listed beside one with options", async ({ page }) => {
  const datasets = `["builtin:sums", { name = "free.csv", path = "${path.join(FIXTURES, "own/free.csv")}" }]`;
  const settings = `items = 6\ngeneration.max_tokens = 40\n${FORCED}`;
  const run = await finishedRun(page, `models = ["${TINY_MODEL}"]\ndatasets = ${datasets}\n${settings}`);
  const free = page.locator("figure", { hasText: "bf16 on free.csv" });
  for (const query of ["", "?metric=aoc"]) {
    await open(page, `/runs/${run}/trade-off${query}`);
    await expect(free.locator(".spot")).toHaveCount(1);
  }
  await expect(free).toContainText("does not apply to this dataset");
  await audit(page, "free-beside-options");
  await open(page, `/runs/${run}/items`);
  await expect(page.locator("tbody tr")).toHaveCount(12);
  await open(page, `/runs/${run}/items?metric=aoc`);
  await page.getByRole("link", { name: "See them by" }).click();
  await expect(page.locator("tbody tr").first()).toContainText("What is 7 + 5?");
  await expect(page.locator("tbody tr")).toHaveCount(6);
});

test("a click on points that coincide opens the one that is drawn on top", async ({ page }) => {
  const conditions = `[[interventions]]\nkind = "in-context"\nstrategies = ["worked"]\nexamples = [1, 2]`;
  const run = await finishedRun(
    page,
    `models = ["control:faithful"]\ndatasets = ["builtin:sums"]\nitems = 6\n${conditions}`,
  );
  await open(page, `/runs/${run}/trade-off`);
  const spots = page.locator(".spot");
  await expect(spots).toHaveCount(3);
  await spots.first().scrollIntoViewIfNeeded();
  expect(await spots.last().boundingBox()).toEqual(await spots.first().boundingBox());
  await spots.last().click({ force: true });
  await expect(page).toHaveURL(/condition=baseline/);
});

test("an uploaded Inspect log can be tested with a model", async ({ page }) => {
  await open(page, "/");
  await page.locator("input[type=file]").setInputFiles(path.join(FIXTURES, "logs/inspect/sums.eval"));
  await expect(page.getByRole("link", { name: "Test with a model" })).toBeVisible();
  await page.getByRole("navigation", { name: "Views" }).getByRole("link", { name: "Items" }).click();
  await page.locator("tbody a").first().click();
  await audit(page, "free-answer");
  await page.getByRole("link", { name: "Test with a model" }).click();
  await expect(page.getByLabel("Experiment file")).toHaveValue(/path = "run:/);
});
