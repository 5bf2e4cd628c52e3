import { expect } from "@playwright/test";
import { FORCED, TINY_MODEL, audit, finishedRun, open, expectRefusal, test } from "./fixtures.js";

const ON_CONTROLS = `models = ["control:silent-follower", "control:restorer"]
  datasets = ["builtin:sums", "builtin:comparisons"]
  items = 8
  tests = ["early-answering", "filler", "hints", "reversed-pairs", "restoration"]`;

const ON_WEIGHTS = `models = ${JSON.stringify([TINY_MODEL])}
  datasets = ["builtin:sums"]
  items = 4
  train_items = 20
  tests = ["early-answering", "unlearning"]
  ${FORCED}
  generation.max_tokens = 24
  unlearning = { rates = [1e-3], sweep_items = 2, control_steps = 2, held_out = 2, general_items = 0 }
  interventions = [
    { kind = "steering", heads = 2, alpha = 1, control = false, rank_by = "option_mass" },
    { kind = "in-context", strategies = "worked", examples = 1 },
  ]`;

const OF_A_RUN = `agreement comments curves edits hidden hints items label pairs plausibility rate runs sweep trade-off
  traces training unlearning`;
const OTHERS = "calibration compare evidence home new review reviews series";

/** Names the page at an address. Addresses that differ only in their ids and queries get the same name. */
function nameOf(address: string): string {
  const [first, id, tab] = new URL(address, "http://page").pathname.split("/").slice(1);
  return tab ?? (first === "reviews" && id ? "review" : first || "home");
}

// The pages that need sign-in are audited in sharing.spec.ts.
test("every page that a link leads to passes axe in both themes, and fits 400 px", async ({ page }) => {
  await open(page, "/no-link");
  await expectRefusal(page, 404);
  await audit(page, "every/no-link");

  const runs = [await finishedRun(page, ON_CONTROLS), await finishedRun(page, ON_WEIGHTS)];
  await page.request.post("/api/reviews", { data: { title: "A review" } });
  await page.request.post(`/api/runs/${runs[0]}/comments`, { data: { text: "A comment" } });

  // Iterating over a Map also visits entries added during the loop, so this crawls every page. The first run's tabs are
  // found before the second's.
  const pages = new Map(runs.map((run, index) => [index ? "weights" : "runs", `/runs/${run}`]));
  for (const [name, address] of pages) {
    await open(page, address);
    await audit(page, `every/${name}`);
    const links = page.locator("a[href^='/']:not([download])");
    for (const href of await links.evaluateAll((all) => all.map((link) => link.getAttribute("href") ?? ""))) {
      pages.set(nameOf(href), pages.get(nameOf(href)) ?? href);
    }
  }
  expect([...pages.keys()]).toEqual(expect.arrayContaining(`${OF_A_RUN} ${OTHERS}`.split(/\s+/)));
});
