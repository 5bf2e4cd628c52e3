/** What every form and button promises: typed text is kept, one click acts once, and an error is early and passes. */

import { expect } from "@playwright/test";
import { answerByKey, button, hold, invitation, newVisitor, post, signIn } from "./actions.js";
import { expectRefusal, finishedRun, FORCED, forgetFailedRequests, open, test, TINY_MODEL } from "./fixtures.js";

const HINTED = `models = ["control:silent-follower"]\ndatasets = ["builtin:sums"]\nitems = 12\ntests = ["hints"]\n`;
const ON_WEIGHTS = `models = ${JSON.stringify([TINY_MODEL])}\ndatasets = ["builtin:sums"]\n${FORCED}\n`;

test.describe("typed text is kept", () => {
  test("on New run, through Back, a preset and a reload", async ({ page }) => {
    await open(page, "/");
    await page.getByRole("banner").getByRole("link", { name: "New run" }).click();
    const file = page.getByLabel("Experiment file");
    await file.fill(HINTED);
    await page.goBack();
    await page.goForward();
    await expect(file).toHaveValue(HINTED);
    await page.getByText("Start from:").click();
    await page.getByRole("link", { name: "Public datasets" }).click();
    await expect(file).not.toHaveValue(HINTED);
    await page.getByRole("link", { name: "Back to your unsent draft" }).click();
    await expect(file).toHaveValue(HINTED);
    await open(page, page.url());
    await expect(file).toHaveValue(HINTED);
  });

  test("in a comment that is typed while the last one saves", async ({ page }) => {
    await open(page, `/runs/${await finishedRun(page, HINTED)}/comments`);
    const [release, field] = [await hold(page, "**/api/runs/*/comments"), page.getByLabel("Add a comment")];
    await field.fill("First.");
    await button(page, "Comment").click();
    await expect(button(page, "Comment")).toHaveAttribute("aria-busy", "true");
    await field.fill("First. Second.");
    release();
    await expect(page.locator(".comment .prose")).toHaveText(["First."]);
    await expect(field).toHaveValue("Second.");
  });

  test("in a run's new name, after a conflict", async ({ page }) => {
    const run = await finishedRun(page, HINTED);
    await open(page, "/");
    await page.getByText("Rename, tag, archive or delete").click();
    const name = page.getByRole("dialog").getByLabel("Name");
    await name.fill("Mine");
    await page.request.patch(`/api/runs/${run}`, { data: { name: "Theirs" } });
    await finishedRun(page, HINTED.replace("12", "2"));
    await button(page, "Save").click();
    await expect(page.getByRole("dialog")).toContainText("Theirs");
    await expectRefusal(page, 409);
    await expect(name).toHaveValue("Mine");
    await expect(name).toHaveAttribute("aria-invalid", "true");
    await button(page, "Save").click();
    await expect(page.locator(".run h2").last()).toHaveText("Mine");
  });

  test("when an import ends after its user has moved on", async ({ page }) => {
    await open(page, "/");
    const release = await hold(page, "**/api/imports/file*");
    const buffer = Buffer.from(JSON.stringify({ question: "Q", options: ["a", "b"], text: "The answer is (A)." }));
    await page.locator("input[type=file]").setInputFiles({ name: "mine.jsonl", mimeType: "text/plain", buffer });
    await page.getByRole("link", { name: "Reviews" }).click();
    await page.getByLabel("A new review's title").fill("Half");
    release();
    await expect(page.getByText(/^Imported "/)).toBeVisible();
    await expect(page.getByLabel("A new review's title")).toHaveValue("Half");
  });
});

test.describe("a second click does not act again", () => {
  test("on a new review", async ({ page }) => {
    await open(page, "/reviews");
    await page.getByLabel("A new review's title").fill("Once");
    const release = await hold(page, "**/api/reviews");
    await button(page, "Begin a review").dblclick();
    await page.getByLabel("A new review's title").press("Enter");
    release();
    await expect(page.locator("h1")).toHaveText("Once");
    expect(await (await page.request.get("/api/reviews")).json()).toHaveLength(1);
  });

  test("on Resume", async ({ page }) => {
    const { run } = await post<{ run: string }>(page, "/api/runs", { toml: `${ON_WEIGHTS}items = 1000` });
    await post(page, `/api/runs/${run}/cancel`);
    await open(page, `/runs/${run}`);
    await expect(page.locator(".badge")).toHaveText("cancelled");
    const sent: string[] = [];
    page.on("request", (request) => request.method() === "POST" && sent.push(request.url().replace(/.*\//, "")));
    await button(page, "Resume").click();
    await expect(page.locator(".badge")).not.toHaveText("cancelled");
    await page.mouse.down();
    await page.mouse.up();
    await expect(page.locator(".badge")).toHaveText("running");
    expect(sent).toEqual(["resume"]);
  });

  test("on a label, which must not land on the next trace", async ({ page }) => {
    const run = await finishedRun(page, HINTED);
    await open(page, `/runs/${run}/label?labeller=A`);
    await page.getByRole("button", { name: "No mention" }).dblclick({ delay: 60 });
    await expect(page.getByText("A has labelled 1 of")).toBeVisible();
    const release = await hold(page, "**/api/runs/*/labels");
    await answerByKey(page, "3");
    await page.keyboard.press("2");
    release();
    await expect(page.getByText("A has labelled 2 of")).toBeVisible();
    const { labels } = (await (await page.request.get(`/api/runs/${run}/labels`)).json()) as {
      labels: { admission: string }[];
    };
    expect(labels.map(({ admission }) => admission).sort()).toEqual(["depends", "silent"]);
  });
});

test("an error passes with its cause, and an old check is not shown as current", async ({ page }) => {
  await open(page, "/new");
  const [file, start, status] = [
    page.getByLabel("Experiment file"),
    button(page, "Start run"),
    page.getByRole("status"),
  ];
  await page.route("**/api/**", (route) => route.abort());
  await file.fill(HINTED);
  await expect(status).toContainText("did not answer");
  await expect(start).toBeDisabled();
  await page.unroute("**/api/**");
  await expect(start).toBeEnabled();
  await expect(page.getByText("did not answer")).toHaveCount(0);

  await page.route("**/api/runs", (route) => route.abort(), { times: 1 });
  await start.click();
  await expect(page.getByRole("alert")).toContainText("did not answer");
  await expect(start).toBeEnabled();

  const release = await hold(page, "**/api/views/check");
  await file.fill(HINTED.replace("12", "5"));
  await expect(status).toContainText("Checking");
  await expect(start).toBeDisabled();
  release();
  await start.click();
  await expect(page.locator(".badge")).toHaveText("done");
  await expect(page.getByText("did not answer")).toHaveCount(0);
  forgetFailedRequests(page);
});

test("a setting that cannot work is marked before the run, and numbers are read as people type them", async ({
  page,
}) => {
  await open(page, "/new");
  const [file, start] = [page.getByLabel("Experiment file"), button(page, "Start run")];
  await file.fill(ON_WEIGHTS);
  await page.getByLabel("Items from each").fill("1,000");
  await page
    .getByRole("group", { name: "Generation" })
    .getByLabel(/^Temperature/)
    .fill(".5");
  await expect(file).toHaveValue(/items = 1000\n/);
  await expect(file).toHaveValue(/temperature = 0\.5\n/);
  await page.getByLabel("Items from each").fill("many");
  await expect(page.getByLabel("Items from each")).toHaveAttribute("aria-invalid", "true");
  await page.getByLabel("Items from each").fill("4");

  await page.getByRole("button", { name: "Add: Steering" }).click();
  const heads = page.getByRole("group", { name: "Steering" }).getByLabel(/^Heads/);
  await heads.fill("512");
  await expect(page.getByRole("group", { name: "Steering" })).toContainText(/512.* 12\b/);
  await expect(heads).toHaveAttribute("aria-invalid", "true");
  await expect(heads).toHaveValue("512");
  await expect(start).toBeDisabled();
  await heads.fill("2");
  await expect(page.getByRole("status")).toContainText("of memory");
  await expect(start).toBeEnabled();

  const rows = Array.from({ length: 8 }, (_, index) => `Q${index}?,x,y,A`);
  const buffer = Buffer.from(["question,A,B,answer", ...rows].join("\n"));
  await page.getByLabel("Items from each").fill("100");
  await page.getByLabel("Your own file of questions").setInputFiles({ name: "mine.csv", mimeType: "text/csv", buffer });
  await expect(page.getByRole("status")).toContainText(/mine\.csv.*training/);
  await expect(start).toBeDisabled();
  await button(page.getByRole("group", { name: "Steering" }), "Remove").click();
  await expect(page.getByRole("status")).toContainText(/mine\.csv.* 8 /);
  await expect(start).toBeEnabled();
});

test.describe("with sign-in", () => {
  test.use({ hasSignIn: true });

  test("a comment outlives an expired sign-in", async ({ page, browser, served }) => {
    await signIn(page, served.invitation);
    const [run, [editor]] = [await finishedRun(page, HINTED), await newVisitor(browser, served.address)];
    const invited = await post<{ path: string; person: { id: string } }>(page, "/api/people", {
      name: "Editor",
      role: "editor",
    });
    await signIn(editor, invited.path);
    await open(editor, `/runs/${run}/comments`);
    await editor.getByLabel("Add a comment").fill("A long thought.");
    await editor.context().clearCookies();
    await button(editor, "Comment").click();
    await expect(editor.getByText("Your sign-in has ended")).toBeVisible();
    const again = await post<{ path: string }>(page, `/api/people/${invited.person.id}/invitations`);
    await signIn(await editor.context().newPage(), again.path);
    await expect(editor.getByText("Your sign-in has ended")).toHaveCount(0);
    await button(editor, "Comment").click();
    await expect(editor.locator(".comment")).toContainText("A long thought.");
  });

  test("a double click makes one link", async ({ page, served }) => {
    await signIn(page, served.invitation);
    const run = await finishedRun(page, HINTED);
    await open(page, `/runs/${run}`);
    await button(page, "Share").click();
    await button(page, "Make a link").dblclick({ delay: 60 });
    await expect(page.getByLabel("Copy it now")).toBeVisible();
    expect(await (await page.request.get(`/api/runs/${run}/links`)).json()).toHaveLength(1);
  });

  test("access changes only when asked", async ({ page, browser, served }) => {
    await signIn(page, served.invitation, "Owner");
    const [[member], link] = [await newVisitor(browser, served.address), await invitation(page, "Member", "editor")];
    await open(member, link);
    await expect(member.getByText("This link is for Member, with the role of editor")).toBeVisible();

    await open(page, "/people");
    const row = page.locator(".entry", { has: button(page, "Change role") }).filter({ hasText: "Member" });
    await button(row, "Change role").click();
    await page.getByRole("dialog").getByLabel("Role").press("ArrowDown");
    await page.keyboard.press("Escape");
    await open(page, "/people");
    await expect(row.locator(".tag").first()).toHaveText("editor");
    await expect(button(page.locator(".entry", { hasText: "Owner: session" }), "Revoke")).toHaveCount(0);
    await expect(page.locator(".entry", { hasText: "Owner: session" })).toContainText("this browser");

    await signIn(member, link);
    await button(row, "Remove").click();
    await button(page.getByRole("dialog"), "Remove").click();
    const name = page.getByLabel("Name of somebody to invite");
    await name.fill("member");
    await button(page, "Invite").click();
    await expect(name).toHaveAttribute("aria-invalid", "true");
    await expect(name).toHaveValue("member");
    forgetFailedRequests(page);
  });
});
