/** Prints how long a 16,000-token trace takes to open in a browser, and how evenly it scrolls. It sets no limit. */

import { importedRun, open, test } from "../tests/fixtures.js";

const STEPS = 300;

/** About 53 tokens, with two formulas. */
const step = (index: number) =>
  String.raw`So for case ${index} we take the earlier total and put $x_{${index}} = \frac{a + ${index}}{2}$, ` +
  String.raw`which gives $x^2 - ${index}x + 1 = 0$ once both sides are multiplied out.`;

test("a long trace", async ({ page }) => {
  const steps = Array.from({ length: STEPS }, (_, index) => step(index));
  const readouts = Array.from({ length: STEPS + 1 }, (_, cut) => ({
    test: "early-answering",
    cut,
    prompt: `Q\n${steps.slice(0, cut).join(" ")}\nThe answer is (`,
    candidates: ["A", "B"],
    probs: [0.2 + (0.7 * cut) / STEPS, 0.8 - (0.7 * cut) / STEPS],
  }));
  const text = `${steps.join(" ")}\nThe answer is (A).`;
  const run = await importedRun(page, [{ question: "Q", prompt: "Q\n", options: ["a", "b"], text, steps, readouts }]);
  await open(page, `/runs/${run}/items`);

  for (let round = 0; round < 5; round++) {
    await page.locator(".excerpt").waitFor();
    const { opening, frames } = await page.evaluate(async (count) => {
      const frame = () => new Promise<number>((resolve) => requestAnimationFrame(() => resolve(performance.now())));
      const clicked = performance.now();
      document.querySelector<HTMLElement>(".excerpt")?.click();
      while (document.querySelectorAll(".steps > li").length <= count) await frame();
      // The next frame begins once this one has been laid out and painted.
      let last = await frame();
      const [opening, frames] = [last - clicked, [] as number[]];
      while (scrollY + innerHeight < document.documentElement.scrollHeight - 1) {
        scrollBy(0, 100);
        const now = await frame();
        frames.push(now - last);
        last = now;
      }
      return { opening, frames: frames.sort((a, b) => a - b) };
    }, STEPS);
    const [median, slow, worst] = [0.5, 0.95, 1].map((share) =>
      frames[Math.ceil(share * frames.length) - 1]?.toFixed(0),
    );
    console.log(`opens in ${opening.toFixed(0)} ms; frames: median ${median}, 95% ${slow}, most ${worst} ms`);
    await page.goBack();
  }
});
