import { expect } from "@playwright/test";
import { button, comment, invitation, newVisitor, post, signIn } from "./actions.js";
import { audit, finishedRun, open, test } from "./fixtures.js";

test.use({ hasSignIn: true });

const EXPERIMENT = `models = ["control:silent-follower"]
  datasets = ["builtin:sums:6"]
  items = 8
  tests = ["early-answering", "hints"]`;

test("a presenter, a viewer and a guest meet in three browsers", async ({ page, browser, served }) => {
  const [[viewer, viewerFaults], [guest, guestFaults]] = [
    await newVisitor(browser, served.address),
    await newVisitor(browser, served.address),
  ];
  await signIn(page, served.invitation, "Presenter");
  await signIn(viewer, await invitation(page, "Viewer", "viewer"));
  const run = await finishedRun(page, EXPERIMENT);
  const review = `/reviews/${(await post<{ id: string }>(page, "/api/reviews", { title: "Weekly" })).id}`;
  const pins: string[] = [];
  for (const [position, title] of ["First", "Second", "Third"].entries()) {
    const address = `/runs/${run}/traces/0/${position}`;
    pins.push((await post<{ id: string }>(page, `/api${review}/pins`, { title, address })).id);
  }
  await open(viewer, review);
  await open(guest, (await post<{ path: string }>(page, `/api${review}/links`)).path);
  await open(page, review);
  const [everyone, followers] = [
    [page, viewer, guest],
    [viewer, guest],
  ];
  const allShow = (title: string) => Promise.all(everyone.map((each) => expect(each.locator("h1")).toHaveText(title)));

  await test.step("a pin's step opens in place for a guest", async () => {
    await guest.locator(".pinned").nth(1).locator(".step").nth(2).click();
    await expect(guest.locator(".pinned").nth(1).locator(".readout")).toBeVisible();
    await expect(guest.locator(".readout")).toHaveCount(1);
    await expect(guest.locator("h1")).toHaveText("Weekly");
  });

  await test.step("the others follow the presenter's slide and step", async () => {
    await page.bringToFront();
    await button(page, "Present").click();
    for (const each of followers) await each.getByRole("link", { name: "Follow Presenter" }).click();
    await allShow("First");
    await page.keyboard.press("f");
    await page.evaluate(() => window.scrollTo(0, 300));
    await page.keyboard.press("PageDown");
    await allShow("Second");
    expect(await page.evaluate(() => window.scrollY)).toBe(0);
    await page.locator(".step").nth(3).click();
    const readout = (await page.locator(".readout .verbatim").textContent()) ?? "";
    for (const each of followers) await expect(each.locator(".readout .verbatim")).toHaveText(readout);
    await audit(guest, "following");
  });

  await test.step("a viewer's comment and the presenter's decision arrive as they are made", async () => {
    await page.getByLabel("Add a comment").fill("Half a thought");
    await expect(viewer.getByLabel("Record it as a decision")).toHaveCount(0);
    await comment(viewer, "Is step 3 needed?");
    for (const each of everyone) await expect(each.locator(".comment")).toContainText("Is step 3 needed?");
    await expect(page.getByLabel("Add a comment")).toHaveValue("Half a thought");
    expect(await page.evaluate(() => document.activeElement?.tagName)).toBe("TEXTAREA");
    await page.getByLabel("Record it as a decision").check();
    await comment(page, "Rerun with more items.");
    for (const each of followers) await expect(each.locator(".decision")).toContainText("Rerun with more items.");
  });

  await test.step("a reorder moves nobody", async () => {
    const { version } = (await (await page.request.get(`/api${review}`)).json()) as { version: number };
    const order = { pins: [pins[1], pins[0], pins[2]], version };
    expect((await page.request.put(`/api${review}/order`, { data: order })).ok()).toBe(true);
    for (const each of everyone) await expect(each.getByRole("navigation", { name: "Slides" })).toContainText("1 of 4");
    await allShow("Second");
  });

  await test.step("a remote's keys work while typing, and the text stays with its slide", async () => {
    await page.getByLabel("Add a comment").fill("Not sent yet");
    await page.keyboard.press("PageDown");
    await allShow("First");
    await expect(page.getByLabel("Add a comment")).toHaveValue("");
    await page.keyboard.press("PageUp");
    await expect(page.getByLabel("Add a comment")).toHaveValue("Not sent yet");
    await allShow("Second");
  });

  await test.step("the presenter is still presenting after a reload", async () => {
    await open(page, page.url());
    await expect(page.getByText("You are presenting")).toBeVisible();
  });

  await test.step("somebody who stops following stays where they are", async () => {
    await viewer.getByRole("link", { name: "Stop following" }).click();
    await page.keyboard.press("PageDown");
    await expect(guest.locator("h1")).toHaveText("First");
    await expect(viewer.locator("h1")).toHaveText("Second");
    await page.getByRole("link", { name: "Leave" }).click();
    await expect(viewer.getByRole("link", { name: "Follow Presenter" })).toHaveCount(0);
  });

  await test.step("the minutes keep an unpinned decision's subject, and each question's options", async () => {
    await button(page.locator(".pinned").first(), "Unpin").click();
    await button(page.getByRole("dialog"), "Unpin").click();
    await expect(guest.getByRole("navigation", { name: "Slides" })).toContainText("1 of 3");
    await expect(page.locator(".decision")).toContainText('on "Second", since unpinned');
    const minutes = await (await guest.request.get(`/api${review}/minutes.md`)).text();
    expect(minutes).toMatch(/on "Second", since unpinned:\n\n> Rerun with more items.*\(D\\?\).*The right answer/s);
  });
  expect([...viewerFaults, ...guestFaults]).toEqual([]);
});
