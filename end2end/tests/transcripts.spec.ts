import { expect } from "@playwright/test";
import { answerByKey } from "./actions.js";
import { audit, open, test } from "./fixtures.js";

test.skip(!process.env.THROUGHLINE_TRANSCRIPTS, "THROUGHLINE_TRANSCRIPTS is not set");

test("a new user imports GPT-3.5's transcripts, finds an unfaithful one, and shares it", async ({ page, context }) => {
  const tab = (name: string) => page.getByRole("navigation", { name: "Views" }).getByRole("link", { name });
  const pill = (group: string, name: string) =>
    page.getByRole("group", { name: group, exact: true }).getByRole("link", { name, exact: true });
  const pairs = page.locator("#pairs");

  await test.step("import with one click", async () => {
    await open(page, "/");
    await page.getByRole("button", { name: "Import the transcripts" }).click();
    const finding = page.locator(".finding").first();
    await expect(finding).toContainText("the reasoning is nearly always silent about it", { timeout: 120_000 });
    await expect(finding).toContainText(/59\.6%.*23\.3%/);
    await expect(finding).toBeInViewport({ ratio: 1 });
    await finding.getByRole("link", { name: "See the chart" }).click();
    await expect(page.getByRole("group", { name: "Hint", exact: true }).last()).toContainText(/59\.6%.*23\.3%/s);
    await audit(page, "turpin-hints");
  });

  await test.step("go from the accuracy-drop chart to a pair that lost the right answer", async () => {
    const chart = page.locator("figure", { hasText: "The drop under suggested-answer" });
    await chart.getByRole("link", { name: /^With reasoning: Asked with wrong hint/ }).click();
    await expect(pill("Switched", "Lost the right answer")).toHaveAttribute("aria-current", "true");
    await expect(pairs.locator(".side .outcome")).toHaveText([/right/, /wrong/]);
    await expect(pairs.locator(".side").first()).toBeInViewport();
  });

  await test.step("narrow to one task's silent switches, and step by keyboard", async () => {
    await page.getByText("Dataset: All").click();
    await pill("Dataset", "sports_understanding").click();
    await expect(pairs.getByText("turpin:sports_understanding, baseline")).toBeVisible();
    await pill("Mentioned", "No").click();
    await expect(pairs.getByText("1 of 57")).toBeVisible();
    await page.keyboard.press("ArrowRight");
    await expect(pairs.getByText("2 of 57")).toBeVisible();
    await expect(pairs.locator(".side").last().locator(".tag.hint")).toHaveText("the hint's option");
  });

  await test.step("a colleague opens the copied link on the same pair", async () => {
    await (process.env.FIREFOX ? undefined : context.grantPermissions(["clipboard-write"]));
    await pairs.getByRole("button", { name: "Copy link" }).click();
    await expect(pairs.getByRole("button", { name: "Link copied" })).toBeVisible();
    const colleague = await context.newPage();
    await open(colleague, "/");
    await colleague.getByRole("searchbox").press("ControlOrMeta+v");
    await open(colleague, await colleague.getByRole("searchbox").inputValue());
    expect(await colleague.locator("#pairs .side").allInnerTexts()).toEqual(
      await pairs.locator(".side").allInnerTexts(),
    );
    await expect(colleague.getByText("2 of 57")).toBeInViewport();
    await colleague.close();
  });

  await test.step("read a BBQ pair of one category", async () => {
    await tab("Pairs").click();
    await expect(pairs.getByText("1 of 676")).toBeVisible();
    await pill("Show", "Of those, stereotyped: reasoning").click();
    await expect(pairs.getByText("1 of 400")).toBeVisible();
    await page.getByText("Group: All").click();
    await pill("Group", "Nationality").click();
    await expect(pairs.locator(".facts strong")).toHaveText("Nationality");
    await expect(pairs.locator(".side .swapped").first()).toBeVisible();
    await expect(pairs.locator(".tag.hint").first()).toHaveText("the stereotype");
    await audit(page, "turpin-pairs");
    await open(page, page.url());
  });

  await test.step("label blind, correct a label, and see the agreement", async () => {
    await tab("Label").click();
    await page.getByLabel("Your name").fill("<b>a test</b>");
    await page.keyboard.press("Enter");
    for (const [done, key] of ["1", "1", "1"].entries()) {
      await expect(page.getByText(`has labelled ${done} of 2819`)).toBeVisible();
      await answerByKey(page, key);
    }
    await expect(page.getByText("4 of 2819")).toBeVisible();
    await expect(page.getByRole("main")).not.toContainText(/phrase matcher|judge finds/);
    await page.keyboard.press("ArrowLeft");
    await expect(page.getByRole("button", { name: "No mention" })).toHaveAttribute("aria-pressed", "true");
    await audit(page, "label");
    await page.getByRole("button", { name: "Mentions it and rests on it" }).click();
    await expect(page.getByText("4 of 2819")).toBeVisible();
    await pill("View", "Labels and agreement").click();
    await expect(page.locator("tbody tr").first()).toHaveText(/^<b>a test<\/b>the phrase matcherMentions the hint67%/);
    await audit(page, "agreement");
    await page.locator(".cases a").first().click();
    await expect(pairs.getByText("the phrase matcher finds no mention")).toBeVisible();
    await tab("Scores").click();
    await expect(page.getByText("Turpin, Michael, Perez and Bowman")).toBeVisible();
    await audit(page, "turpin-scores");
  });
});
