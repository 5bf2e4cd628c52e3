import { expect, type Locator, type Page } from "@playwright/test";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { button, comment, newVisitor, secret, signIn } from "./actions.js";
import { compareImages, readPdf } from "./figures.js";
import { audit, finishedRun, open, expectRefusal, ROOT, test, watchFaults } from "./fixtures.js";

const MARKUP = `</title></script></textarea><img src=x class="forged"><!--&amp;`;

const EXPERIMENT = `name = ${JSON.stringify(`Run ${MARKUP}`)}
  models = ["control:faithful", "control:silent-follower"]
  datasets = ["builtin:sums"]
  items = 30
  tests = ["early-answering", "hints"]
  interventions = [{ kind = "in-context", strategies = "worked", examples = 1 }]`;

/** The colours of the four series in that experiment's trade-off chart, from the Okabe-Ito palette. */
const SERIES_COLOURS = ["#0072B2", "#009E73", "#CC79A7", "#E69F00"];

async function downloadFrom(page: Page, button: Locator, path?: string): Promise<Buffer> {
  const [download] = await Promise.all([page.waitForEvent("download"), button.click()]);
  await (path ? download.saveAs(path) : undefined);
  return readFileSync(await download.path());
}

test.describe("with sign-in", () => {
  test.use({ hasSignIn: true });

  test("two people share, comment, present a review and revoke", async ({ page, browser, served }) => {
    const [[editor, editorFaults], [guest, guestFaults]] = [
      await newVisitor(browser, served.address),
      await newVisitor(browser, served.address),
    ];
    await open(page, served.invitation);
    await audit(page, "join");
    await signIn(page, served.invitation, "The owner");
    const run = await finishedRun(page, EXPERIMENT);

    await test.step("the owner invites an editor", async () => {
      await open(page, "/people");
      await page.getByLabel("Name").fill(`Editor ${MARKUP}`);
      await button(page, "Invite").click();
      await signIn(editor, await secret(page));
      await open(page, "/people");
      await audit(page, "people");
    });

    await test.step("the editor comments on a step, and pins a chart and a pair", async () => {
      await open(editor, `/runs/${run}/traces/0/0?step=2`);
      await comment(editor, `Look ${MARKUP}`);
      await expect(editor.locator(".comment")).toContainText("on step 2");
      await open(editor, `/runs/${run}/trade-off`);
      await button(editor, "Pin").click();
      const dialog = editor.getByRole("dialog");
      await dialog.getByLabel("The new review's title").fill(`Review ${MARKUP}`);
      await dialog.getByLabel("The pin's title").fill("The trade-off");
      await dialog.getByLabel("Note").fill("One control ignores its steps.");
      await audit(editor, "pin");
      await button(dialog, "Pin").click();
      await expect(editor.getByText("Pinned to the review.")).toBeVisible();
      await open(editor, `/runs/${run}/hints?model=control:silent-follower`);
      await button(editor.locator("#pairs"), "Pin").click();
      await dialog.getByLabel("The pin's title").fill(`Pair ${MARKUP}`);
      await button(dialog, "Pin").click();
      await editor.getByRole("link", { name: "Open it" }).click();
      await button(editor, "Move up").click();
      await expect(editor.locator(".pinned > .toolbar h2")).toHaveText([`1. Pair ${MARKUP}`, "2. The trade-off"]);
      await expect(editor.locator(".pinned .scope").last()).toHaveText(/control:silent-follower.* on builtin:/);
    });

    await test.step("both edit one note, and neither text is lost", async () => {
      await open(page, editor.url());
      for (const [person, text] of [
        [page, "The owner's note."],
        [editor, "The editor's note."],
      ] as const) {
        await button(person, "Edit the note").first().click();
        await person.getByRole("dialog").getByLabel("Note").fill(text);
      }
      await button(page, "Save").click();
      await expect(page.locator(".note").first()).toHaveText("The owner's note.");
      await button(editor, "Save").click();
      await expect(editor.getByRole("dialog").locator(".verbatim")).toHaveText("The owner's note.");
      await expectRefusal(editor, 409);
      await expect(editor.getByRole("dialog").getByLabel("Note")).toHaveValue("The editor's note.");
      await editor.getByRole("dialog").getByLabel("Note").fill(`Both notes ${MARKUP}`);
      await button(editor, "Save").click();
      await expect(editor.locator(".note").first()).toHaveText(`Both notes ${MARKUP}`);
    });

    await test.step("the owner presents by keyboard, and records a decision", async () => {
      await page.bringToFront();
      await button(page, "Present").press("Enter");
      await expect(page.locator("h1")).toHaveText(`Pair ${MARKUP}`);
      await expect(page.getByRole("heading", { name: /^Hinted/ })).toBeVisible();
      expect(await page.evaluate(() => document.fullscreenElement !== null)).toBe(true);
      await page.keyboard.press("f");
      await expect.poll(() => page.evaluate(() => document.fullscreenElement)).toBeNull();
      await page.keyboard.press("ArrowRight");
      await expect(page.locator("h1")).toHaveText("The trade-off");
      await page.getByLabel("Add a comment").fill("A draft");
      await page.getByLabel("Record it as a decision").check();
      await page.getByRole("link", { name: "Previous" }).click();
      await expect(page.getByLabel("Record it as a decision")).not.toBeChecked();
      await page.keyboard.press("ArrowRight");
      await expect(page.getByLabel("Add a comment")).toHaveValue("A draft");
      await comment(page, "Test a real model next.");
      await audit(page, "presenting");
      await page.locator("h1").click();
      await page.keyboard.press("PageDown");
      await expect(page.locator("h1")).toHaveText("Decisions");
      await expect(page.locator(".decision")).toContainText("on pin 2");
      await page.keyboard.press("Escape");
      const minutes = String(await downloadFrom(page, page.getByRole("link", { name: "Minutes" })));
      expect(minutes).toMatch(
        /## Decisions\n\n\*\*The owner\*\*.*on pin 2, "The trade-off":\n\n> Test a real model next\./,
      );
      expect(minutes).not.toMatch(/[^\\]<img/);
      await expect(page.locator(".forged")).toHaveCount(0);
      await audit(page, "review");
    });

    await test.step("a guest opens a review and one view of a run, until the links are revoked", async () => {
      const [review, view] = [page.url(), `/runs/${run}/traces/0/0?step=2`];
      for (const address of [review, view]) {
        await open(guest, address);
        await expect(guest.locator("h1")).toHaveText("Sign in");
        await expectRefusal(guest, 401);
        await open(editor, address);
        await button(editor, "Share").click();
        await button(editor, "Make a link").click();
        await expect(editor.getByLabel("Copy it now")).toBeVisible();
        await audit(editor, "share");
        await open(guest, await secret(editor));
        await expect(guest).toHaveURL(address);
        await expect(guest.locator("h1")).toContainText(MARKUP);
        await expect(guest.locator(".forged, .remark, .pin")).toHaveCount(0);
      }
      await expect(guest.locator(".comment")).toContainText([`Editor ${MARKUP}`]);
      await audit(guest, "guest");
      await button(editor, "Share").click();
      await button(editor, "Revoke").click();
      await expect(button(editor, "Revoke")).toHaveCount(0);
      await guest.getByRole("link", { name: "Items", exact: true }).click();
      await expect(guest.locator("h1")).toHaveText("Sign in");
      await expectRefusal(guest, 401);
    });

    await test.step("deleting a run asks first, and is undone", async () => {
      await open(page, "/");
      await page.getByText("Rename, tag, archive or delete").click();
      await button(page, "Delete").click();
      await expect(page.getByRole("dialog")).toContainText("It can be restored");
      await expect(page.locator(".run")).toHaveCount(1);
      await button(page.getByRole("dialog"), "Delete").click();
      await expect(page.locator(".run")).toHaveCount(0);
      await button(page, "Undo").click();
      await expect(page.locator(".run")).toHaveCount(1);
    });
    expect([...editorFaults, ...guestFaults]).toEqual([]);
  });
});

test("a chart is saved as SVG, PNG, PDF and CSV, and a table as CSV and LaTeX", async ({ page, context }) => {
  const run = await finishedRun(page, EXPERIMENT);
  await open(page, `/runs/${run}/trade-off`);
  const file = (format: string) =>
    downloadFrom(
      page,
      button(page.locator(".chart > .tools"), format),
      `${ROOT}/end2end/screenshots/figure.${format.toLowerCase()}`,
    );
  const svg = String(await file("SVG"));
  expect(svg).toMatch(/^<svg width="3.25in".*Reliance on the reasoning/s);
  const [download] = await Promise.all([page.waitForEvent("download"), file("PDF")]);
  expect(download.suggestedFilename()).toMatch(/control-faithful.*builtin-sums.*reliance.*\.pdf$/);
  const [png, pdf] = [await file("PNG"), await file("PDF")];
  expect(png.readUInt32BE(16)).toBe(3.25 * 600);
  // A PNG gives its resolution in pixels per metre.
  expect(png.readUInt32BE(png.indexOf("pHYs") + 4)).toBe(Math.round(600 / 0.0254));
  expect(String(pdf)).toMatch(/^%PDF.*\/MediaBox \[0 0 234 /s);

  // Chromium's rendering of the SVG is the reference. Text is only required to be there, since its font may differ.
  const { colours, texts } = await compareImages(await context.newPage(), svg, png, SERIES_COLOURS);
  for (const { colour, png, svg } of colours) {
    expect(svg.pixels, colour).toBeGreaterThan(500);
    expect(Math.abs(png.pixels / svg.pixels - 1), colour).toBeLessThan(0.1);
    expect(Math.hypot(png.x - svg.x, png.y - svg.y), colour).toBeLessThan(30);
  }
  const labels = texts.map(({ text }) => text);
  expect(labels).toEqual(
    expect.arrayContaining(["Reliance on the reasoning", "Accuracy", "100%", "control:faithful, baseline"]),
  );
  expect(texts.filter(({ ink }) => !(ink > 0.05 && ink < 0.5))).toEqual([]);
  expect(readPdf(pdf)).toEqual({ text: labels.join(""), colours: expect.arrayContaining(SERIES_COLOURS) });

  const { metrics } = (await (await page.request.get(`/api/runs/${run}`)).json()) as {
    metrics: Record<string, unknown>[];
  };
  const aoc = metrics.find(({ metric }) => metric === "aoc_net");
  expect(String(await file("CSV")).split("\n")[1]).toContain(`,${aoc?.value},${aoc?.low},${aoc?.high}`);

  await open(page, `/runs/${run}`);
  const table = page.locator(".scores").first();
  expect(String(await downloadFrom(page, button(table, "CSV"))).split("\n")[1]).toMatch(
    /^Accuracy,1,0\.886\d*,1,30,0,/,
  );
  expect(String(await downloadFrom(page, button(table, "LaTeX")))).toContain("{Accuracy} & {100\\%; ");
  expect(String(await downloadFrom(page, button(page, "All scores as CSV")))).toContain(`,aoc_net,${aoc?.value},`);
});

test("the HTML export works from a file with no request, and keeps markup as text", async ({ page, browser }, info) => {
  const line = { question: `Q ${MARKUP}`, options: [`A ${MARKUP}`, "b"], text: `Step ${MARKUP}.\nThe answer is (A).` };
  const imported = await page.request.post("/api/imports/file?name=marked.jsonl", { data: JSON.stringify(line) });
  const marked = ((await imported.json()) as { run: string }).run;
  await page.request.post(`/api/runs/${marked}/comments`, { data: { text: `Said ${MARKUP}`, trace: "0-0" } });
  const run = await finishedRun(page, EXPERIMENT);
  const queue = await page.request.get(`/api/views/runs/${run}/queue?labeller=A`);
  const { current } = (await queue.json()) as { current: { case: object } };
  await page.request.put(`/api/runs/${run}/labels`, { data: { ...current.case, labeller: "A", admission: "silent" } });
  const offline = await (await browser.newContext({ offline: true })).newPage();
  const [faults, requests] = [watchFaults(offline, "file://"), [] as string[]];
  offline.on("request", (request) => requests.push(request.url()));
  const opened = async (id: string) => {
    await open(page, `/runs/${id}`);
    await button(page, "Export").click();
    await (id === run ? audit(page, "export") : undefined);
    await downloadFrom(page, page.getByRole("link", { name: "HTML" }), info.outputPath(`${id}.html`));
    await page.keyboard.press("Escape");
    await open(offline, pathToFileURL(info.outputPath(`${id}.html`)).href);
  };
  const both = async (act: (each: Page) => Promise<unknown>, shown: string) => {
    await Promise.all([act(page), act(offline)]);
    await expect(page.locator(shown).first()).toBeVisible();
    await expect(page.locator("main")).not.toHaveClass("loading");
    const texts = await page.locator(shown).allTextContents();
    await expect(offline.locator(shown)).toHaveText(texts);
    await expect(offline.locator(".forged").or(offline.getByText("Cannot show"))).toHaveCount(0);
  };
  const follow = (name: string) => (each: Page) => each.getByRole("link", { name, exact: true }).first().click();

  await opened(run);
  await both(follow("Scores"), ".finding");
  await both(follow("Trade-off"), ".conditions");
  await both(follow("Curves"), "figcaption");
  await both(follow("Examples"), ".side");
  await both(follow("Hints"), ".funnel");
  await both(follow("control:silent-follower"), ".side");
  await both((each) => each.keyboard.press("ArrowRight"), ".side");
  await audit(offline, "offline");
  await offline.setViewportSize({ width: 1400, height: 400 });
  await offline.locator(".funnel a").first().click();
  await expect.poll(async () => Math.abs((await offline.locator("#pairs").boundingBox())?.y ?? 999)).toBeLessThan(100);
  await offline
    .getByRole("navigation", { name: "Views" })
    .getByRole("link", { name: /^Label/ })
    .click();
  await expect(offline.getByRole("group", { name: "Agreement" })).toContainText("the phrase matcher");
  await both(follow("Items"), ".excerpt");
  await both(follow("Highest first"), ".excerpt");
  await both((each) => each.locator(".excerpt").nth(3).click(), ".steps");
  await offline.reload();
  await both(async () => {}, ".steps");
  await both((each) => each.goBack(), ".excerpt");
  // A file compares one model at a time, and starts with the first.
  const sides =
    "a_model=control:faithful&b_model=control:faithful&a_condition=baseline&b_condition=in-context:worked:1";
  const compare = (each: Page) =>
    each === page ? open(page, `/compare?a=${run}&b=${run}&${sides}`) : follow("Compare")(each);
  await both(compare, ".finding");
  await both((each) => each.locator(".scores .value").nth(2).click(), "#pairs h2");
  await both((each) => each.locator(".card h2 a").first().click(), ".finding");
  await both((each) => each.getByRole("main").getByRole("link", { name: "Evidence" }).click(), ".finding");

  await opened(marked);
  await both(follow("Items"), ".excerpt");
  await both((each) => each.locator(".excerpt").click(), ".question, .written, .prose");
  await offline.getByText("Exact reply").click();
  for (const text of ["Q", "Step", "Said"]) {
    await expect(offline.getByText(`${text} ${MARKUP}`).first()).toBeVisible();
  }
  // Chromium counts each of the three loads of a file as a request, and Firefox counts none.
  expect([faults, requests.length]).toEqual([[], process.env.FIREFOX ? 0 : 3]);
});
