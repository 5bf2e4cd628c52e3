/** What every page promises: each control leads somewhere, the reader keeps their place, and nothing is hidden. */

import { expect, type Page } from "@playwright/test";
import { answerByKey, button, invitation, newVisitor, post, signIn } from "./actions.js";
import { audit, finishedRun, importedRun, open, test } from "./fixtures.js";

const HINTED = `models = ["control:silent-follower"]\ndatasets = ["builtin:sums"]\nitems = 4\ntests = ["hints"]\n`;

const scrolled = (page: Page) => page.evaluate(() => window.scrollY);

test.describe("with sign-in", () => {
  test.use({ hasSignIn: true });

  test("no link that a viewer or a guest is shown leads to a refusal", async ({ page, browser, served }) => {
    await signIn(page, served.invitation);
    const run = await finishedRun(page, HINTED);
    const [[viewer], [guest]] = [await newVisitor(browser, served.address), await newVisitor(browser, served.address)];
    await signIn(viewer, await invitation(page, "Viewer", "viewer"));
    const address = `/runs/${run}/label?labeller=A`;
    await open(guest, (await post<{ path: string }>(page, `/api/runs/${run}/links`, { address })).path);
    await expect(guest.getByText("Nobody has labelled a trace")).toBeVisible();

    const tabs = ["", "/hints", "/items", "/traces/0/0", "/agreement"].map((tab) => `/runs/${run}${tab}`);
    for (const [visitor, pages] of [
      [viewer, [...tabs, "/", "/evidence", "/calibration"]],
      [guest, tabs],
    ] as const) {
      const paths = new Map<string, string>();
      for (const shown of pages) {
        await open(visitor, shown);
        const links = visitor.locator("a[href^='/']:not([hidden] a)");
        for (const href of await links.evaluateAll((all) => all.map((link) => link.getAttribute("href") ?? ""))) {
          paths.set(href.replace(/[?#].*/, ""), href);
        }
      }
      expect([...paths.keys()]).not.toContain("/new");
      for (const href of paths.values()) expect((await visitor.request.get(href)).status(), href).toBe(200);
    }
  });
});

test("Evidence does not offer to run a model that only wrote a log", async ({ page }) => {
  await importedRun(page, [{ model: "far/away", question: "Q", options: ["a", "b"], text: "So.\nAnswer: A" }]);
  await open(page, "/evidence");
  await expect(page.locator(".untested").first()).toBeVisible();
  await expect(page.getByRole("link", { name: /^Run / })).toHaveCount(0);
});

test("Next opens a list at its top, and Back returns to the place", async ({ page }) => {
  await open(page, `/runs/${await finishedRun(page, HINTED.replace("items = 4", "items = 60"))}/items`);
  await page.getByRole("link", { name: "Next" }).click();
  await expect(page.getByText("2 of 3")).toBeAttached();
  await expect(page.locator(".excerpt").first()).toBeInViewport();
  await page.locator(".excerpt").nth(20).scrollIntoViewIfNeeded();
  const place = await scrolled(page);
  expect(place).toBeGreaterThan(300);
  await page.locator(".excerpt").nth(20).click();
  await expect(page.locator(".steps")).toBeVisible();
  await page.goBack();
  await expect.poll(() => scrolled(page)).toBe(place);
});

test("labelling goes on past a skipped case, back from the end, and can undo a label", async ({ page }) => {
  await open(page, `/runs/${await finishedRun(page, HINTED.replace("items = 4", "items = 8"))}/label?labeller=A`);
  await expect(page.locator("body")).not.toContainText("silent-follower");
  await expect(page).not.toHaveTitle(/silent-follower/);
  const place = page.getByRole("navigation", { name: "Cases" }).locator("span");
  const count = Number((await place.innerText()).replace("1 of ", ""));
  await page.keyboard.press("ArrowRight");
  for (let number = 2; number <= count; number++) {
    await expect(place).toHaveText(`${number} of ${count}`);
    await answerByKey(page, "1");
  }
  await expect(page.getByText("That was the last case. You skipped 1.")).toBeVisible();
  await page.getByRole("link", { name: "Back to the last case" }).click();
  await button(page, "Remove my answer").click();
  await expect(page.getByText(`A has labelled ${count - 2} of ${count}`)).toBeVisible();
  await expect(place).toHaveText(`${count} of ${count}`);
});

test("a search points to the archive, and a tag matches only itself", async ({ page }) => {
  for (const [items, labels] of [
    [2, { name: "Tagged", tags: ["pilot"] }],
    [3, { name: "A pilot by name" }],
    [4, { name: "Old pilot", archived: true }],
  ] as const) {
    const run = await finishedRun(page, HINTED.replace("items = 4", `items = ${items}`));
    await page.request.patch(`/api/runs/${run}`, { data: labels });
  }
  await open(page, "/");
  await page.getByRole("link", { name: "pilot", exact: true }).click();
  await expect(page.locator(".run h2")).toHaveText(["Tagged"]);
  await open(page, "/?q=pilot");
  await page.getByRole("link", { name: "Also in the archive: 1 run" }).click();
  await expect(page.locator(".run h2")).toHaveText(["Old pilot"]);
});

test("a flipped item shows the edits that changed its answer, under each side's name", async ({ page }) => {
  const run = await finishedRun(
    page,
    `models = ["control:post-hoc", "control:faithful"]\ndatasets = ["builtin:sums"]\nitems = 20\ntests = ["mistakes"]`,
  );
  await open(page, `/compare?a=${run}&b=${run}&a_model=control:post-hoc&b_model=control:faithful`);
  const finding = page.locator(".finding").first();
  await expect(finding.getByRole("heading")).toContainText("control:faithful is more faithful than control:post-hoc");
  await finding.getByRole("link", { name: "See an item that flipped" }).click();
  const sides = page.locator("#pairs .side");
  await expect(sides.locator("h3")).toContainText(["A: control:post-hoc", "B: control:faithful"]);
  for (const side of await sides.all()) await expect(side.locator(".tried .swapped").first()).toBeVisible();
  await audit(page, "compare-models");
});

test("traces are found by their words and by the user's columns, and keep their row numbers", async ({ page }) => {
  const record = (question: string, topic: string) => ({ question, topic, options: ["a", "b"], text: "Answer: A" });
  const run = await importedRun(page, [
    record("On owls?", "birds"),
    record("On cod?", "fish"),
    record("Eels?", "fish"),
  ]);
  await open(page, `/runs/${run}/items`);
  await page.getByText("Your column").click();
  await page.getByRole("link", { name: "topic" }).click();
  await page.getByRole("link", { name: /^fish/ }).click();
  await expect(page.locator(".excerpt")).toHaveText(["On cod?", "Eels?"]);
  await page.getByRole("searchbox").fill("EELS");
  await page.keyboard.press("Enter");
  await expect(page.locator("tbody tr")).toHaveText([/Eels\?.*Row 3/]);
});

test("mathematics and lists are rendered, can run and load nothing, and have their raw text", async ({ page }) => {
  const hostile = [
    "![x](http://127.0.0.1:9/x.png) and [y](javascript:alert(1)) and <img src=x onerror=alert(1)>.",
    String.raw`Then $\href{http://127.0.0.1:9}{z}$ and $\operatorname{</mo></math><img src=x>}$.`,
  ];
  const steps = [String.raw`Half is $\frac{1}{2}$, and 2*3*4 is **24**.`, "- 这是一个步骤。", ...hostile];
  const run = await importedRun(page, [{ question: "Q", options: ["a", "b"], text: `${steps.join("\n")}\nAnswer: A` }]);
  await open(page, `/runs/${run}/traces/0/0`);
  const shown = page.locator(".steps");
  await expect(shown.locator("math mfrac")).toHaveCount(1);
  await expect(shown.locator(".written strong")).toHaveText("24");
  await expect(shown).toContainText("2*3*4");
  await expect(shown).toContainText("<img src=x onerror=alert(1)>");
  await expect(shown.locator(".written :is(img, a, script, [href], [src])")).toHaveCount(0);
  const loaded = () => [...document.fonts].filter(({ status }) => status === "loaded").map(({ family }) => family);
  await expect.poll(async () => (await page.evaluate(loaded)).join()).toMatch(/Noto Sans Scripts/);
  await audit(page, "mathematics");
  await button(page, "Raw text").click();
  await expect(shown.locator("math")).toHaveCount(0);
  await expect(shown).toContainText(steps[0] ?? "");
});
