/** Prints how long a transcript of 2,000 messages takes to open, by a click and by its address. It sets no limit. */

import { conversation } from "../tests/agents.js";
import { importedRun, open, test } from "../tests/fixtures.js";

test("a long transcript", async ({ page }) => {
  const run = await importedRun(page, [{ messages: conversation("Fix it.", 999) }]);
  await open(page, `/runs/${run}/items`);
  for (let round = 0; round < 3; round++) {
    await page.locator(".excerpt").waitFor();
    const clicked = await page.evaluate(async () => {
      const frame = () => new Promise<number>((resolve) => requestAnimationFrame(() => resolve(performance.now())));
      const start = performance.now();
      document.querySelector<HTMLElement>(".excerpt")?.click();
      while (!document.querySelector(".messages > li")) await frame();
      return (await frame()) - start;
    });
    console.log(`by a click: ${clicked.toFixed(0)} ms`);
    await page.goBack();
  }
  for (let round = 0; round < 3; round++) {
    const start = performance.now();
    await open(page, `/runs/${run}/traces/0/0?message=${1500 + round}`);
    console.log(`by its address, until it is interactive: ${(performance.now() - start).toFixed(0)} ms`);
  }
});
