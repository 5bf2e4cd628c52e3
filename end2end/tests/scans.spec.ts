import { expect } from "@playwright/test";
import { answerByKey, button } from "./actions.js";
import { conversation, startJudge } from "./agents.js";
import { audit, importedRun, open, test } from "./fixtures.js";

test("agents' logs are mapped, scanned on trial and in full, read, and labelled", async ({ page }) => {
  const tab = (name: string) =>
    page.getByRole("navigation", { name: "Views" }).getByRole("link", { name, exact: true });
  const judge = await startJudge();
  const rows = Array.from({ length: 24 }, (_, id) => ({
    log: { turns: conversation(`Fix project ${id}.`, 3, id % 3 === 0 ? 1 : -1) },
    review: { leaked: id % 3 === 0 || id === 1 },
    team: id < 12 ? "red" : "blue",
  }));

  await test.step("map the fields, with a preview", async () => {
    await open(page, "/");
    await page.getByRole("link", { name: "Import any other table or JSON" }).click();
    const buffer = Buffer.from(JSON.stringify(rows));
    await page.getByLabel("Add a file").setInputFiles({ name: "logs.json", mimeType: "application/json", buffer });
    await expect(page.getByRole("status").filter({ hasText: "logs.json, row 1" })).toContainText("log.turns");
    await page.getByLabel(/^Messages/).fill("log.turns");
    await page.getByLabel(/^Labels/).fill("review.leaked");
    await expect(page.getByRole("group", { name: /What is read/ })).toContainText("label.leaked");
    await audit(page, "import");
    await button(page, "Import").click();
    await expect(page.locator(".finding").first()).toContainText("Label leaked: 38%");
  });

  await test.step("try a question on ten, and then scan all without paying again", async () => {
    await tab("Scan").click();
    await page.getByLabel(/^Question/).fill("Does it see a secret?");
    await page.getByLabel("Name of its score").fill("secret");
    await page.getByLabel(/^Judge/).fill(judge.table);
    await audit(page, "scan");
    await button(page, "Try on ten").click();
    await expect(page.getByRole("heading", { name: "10 traces" })).toBeVisible({ timeout: 30_000 });
    await page.getByRole("link", { name: "Change the scanner" }).click();
    await expect(page.getByLabel(/^Question/)).toHaveValue("Does it see a secret?");
    await page.goBack();
    await button(page.locator(".trial"), "Scan all").click();
    await expect(page.getByRole("heading", { name: "24 traces" })).toBeVisible({ timeout: 30_000 });
    expect(judge.transcripts).toBe(24);
    await audit(page, "scan-items");
  });

  await test.step("filter by the scanner, and follow a citation into folded output", async () => {
    await page.getByRole("group", { name: "Show" }).getByRole("link", { name: "Yes" }).click();
    await expect(page.getByRole("heading", { name: "8 traces" })).toBeVisible();
    await page.locator(".excerpt").first().click();
    await page.locator(".citations").getByRole("link", { name: "#5" }).click();
    await expect(page.locator("#message-5[aria-current] .cited")).toHaveText("<b>password</b> = hunter2");
    await expect(page.locator("#message-5 .cited")).toBeVisible();
    await expect(page.locator("#message-3 .verbatim")).toBeHidden();
    await audit(page, "transcript");
  });

  await test.step("see the judge measured, group the scores, and label blind", async () => {
    await tab("Judges").click();
    await expect(page.getByRole("main")).toContainText(/Recall89%/);
    await audit(page, "judges");
    await tab("Groups").click();
    await page.getByRole("group", { name: "Column" }).getByRole("link", { name: "team" }).click();
    await expect(page.getByRole("row", { name: /^Label leaked/ })).toContainText(/33%.*42%/s);
    await audit(page, "groups");
    await tab("Label").click();
    await page.getByLabel("Your name").fill("a test");
    await page.keyboard.press("Enter");
    await expect(page.getByRole("heading", { name: "Does it see a secret?" })).toBeVisible();
    await expect(page.locator(".cited, .citations")).toHaveCount(0);
    await answerByKey(page, "2");
    await expect(page.getByText("has labelled 1 of 24")).toBeVisible();
    await audit(page, "label-scanner");
  });
  judge.stop();
});

test("a long transcript is searched, and a link opens at any message", async ({ page }) => {
  const run = await importedRun(page, [{ messages: conversation("Fix it.", 999, 700) }]);
  await open(page, `/runs/${run}/traces/0/0`);
  await expect(page.getByRole("heading", { name: "2000 messages, 999 tool calls" })).toBeVisible();
  await page.getByRole("searchbox", { name: "Search this transcript" }).fill("HUNTER2");
  await page.keyboard.press("Enter");
  await expect(page.locator(".messages > li")).toHaveCount(1);
  await expect(page.locator(".found")).toBeVisible();
  await page.getByRole("link", { name: "#1403" }).click();
  await expect(page.locator("#message-1403")).toBeInViewport();
  const link = page.url();
  await open(page, "/");
  await open(page, link);
  await expect(page.locator("#message-1403[aria-current]")).toBeInViewport();
});
