import { expect } from "@playwright/test";
import { cpSync, writeFileSync } from "node:fs";
import { FORCED, TINY_MODEL, audit, finishedRun, open, test } from "./fixtures.js";

function experiment(name: string, models = [TINY_MODEL]): string {
  return `name = ${JSON.stringify(name)}
    models = ${JSON.stringify(models)}
    datasets = ["builtin:sums"]
    items = 30
    tests = ["early-answering", "hints"]
    ${FORCED}
    generation.max_tokens = 24`;
}

/** Writes a LoRA adapter for the tiny model that changes nothing: two factors of rank 1, all zeros. */
function writeIdleAdapter(folder: string): void {
  const factor = (name: string) => `base_model.model.model.layers.0.self_attn.q_proj.lora_${name}.weight`;
  const header = JSON.stringify({
    [factor("A")]: { dtype: "F32", shape: [1, 36], data_offsets: [0, 144] },
    [factor("B")]: { dtype: "F32", shape: [48, 1], data_offsets: [144, 336] },
  });
  const weights = Buffer.alloc(8 + header.length + 336);
  weights.writeUInt32LE(header.length);
  weights.write(header, 8);
  writeFileSync(`${folder}/adapter_model.safetensors`, weights);
  const config = { peft_type: "LORA", r: 1, lora_alpha: 1, target_modules: ["q_proj"] };
  writeFileSync(`${folder}/adapter_config.json`, JSON.stringify(config));
}

test("runs can be renamed, tagged, searched and archived", async ({ page }) => {
  await finishedRun(page, experiment("First"));
  await finishedRun(page, experiment("Second"));
  await open(page, "/");
  const names = page.locator(".run h2");
  const oldest = page.locator(".run").last();
  await oldest.getByText("Rename, tag, archive or delete").click();
  await page.getByRole("dialog").getByLabel("Name").fill("Pilot");
  await page.getByRole("dialog").getByLabel("Tags").fill("draft, small");
  await page.getByRole("button", { name: "Save" }).click();
  await expect(names).toHaveText(["Second", "Pilot"]);

  await page.getByRole("searchbox").fill("DRAFT");
  await page.keyboard.press("Enter");
  await expect(names).toHaveText(["Pilot"]);
  await page.goBack();
  await expect(names).toHaveText(["Second", "Pilot"]);
  await expect(page.getByRole("searchbox")).toHaveValue("");

  await oldest.getByText("Rename, tag, archive or delete").click();
  await page.getByRole("button", { name: "Archive", exact: true }).click();
  await expect(names).toHaveText(["Second"]);
  await page.getByRole("link", { name: "Archived" }).click();
  await expect(names).toHaveText(["Pilot"]);
});

test("the form and its TOML stay in sync, and an error gives its line", async ({ page }) => {
  await open(page, "/new");
  const file = page.getByLabel("Experiment file");
  await file.fill('# Mine.\nmodels = ["lab/model"]\ndatasets = ["aqua"]\nitms = 7\n');
  await expect(page.getByRole("status")).toContainText("line 4: unknown key `itms`; the nearest is `items`");
  await expect(page.getByRole("button", { name: "Start run" })).toBeDisabled();
  await file.fill((await file.inputValue()).replace("itms", "items"));
  await expect(page.getByLabel("Items from each")).toHaveValue("7");
  await page.getByRole("checkbox", { name: /^logiqa/ }).check();
  await page
    .getByRole("group", { name: "Generation" })
    .getByLabel(/^Temperature/)
    .fill("");
  await page.keyboard.type("0.05");
  await expect(file).toHaveValue(/^# Mine\.\n.*\["aqua", "logiqa"\].*temperature = 0\.05\n/s);
  await expect(page.getByRole("button", { name: "Start run" })).toBeEnabled();

  await page.getByText("Start from:").click();
  await page.getByRole("link", { name: "Public datasets" }).click();
  await expect(page.getByLabel("Items from each")).toHaveValue("100");
  await page.getByLabel("Items from each").fill("9");
  await expect(page.getByRole("status")).toContainText("Up to 27 traces, over 3 combinations");
});

test("the New run page gives tokens, time and memory, or says why the run would fail", async ({ page }, info) => {
  await open(page, "/new");
  await page.getByLabel("Experiment file").fill(experiment("Priced"));
  await expect(page.getByRole("status")).toContainText(/\(1,440 generated\), in .+, with up to \d+ MB of memory/);
  await expect(page.getByRole("status")).toContainText("greedy, up to 24 tokens");
  await page.getByLabel("Experiment file").fill(experiment("No model", [info.project.testDir]));
  await expect(page.getByRole("status")).toContainText("has no config.json");
});

test("markup in a name stays text on every page", async ({ page }, info) => {
  const markup = `<img src=x class="forged"><!--&amp;`;
  const folder = info.outputPath(markup);
  cpSync(TINY_MODEL, folder, { recursive: true });
  writeIdleAdapter(folder);
  const name = `</title></script>${markup}`;
  const interventions = `train_items = 20
    interventions = [
      { kind = "steering", heads = 2, alpha = 1, control = false, rank_by = "option_mass" },
      { kind = "adapter", adapter = ${JSON.stringify(folder)} },
    ]`;
  const run = await finishedRun(page, `${experiment(name, [folder, TINY_MODEL])}\n${interventions}`);
  const views = ["", "/trade-off", "/curves", "/hints/0/0", "/label", "/agreement", "/items", "/traces/0/0?step=0"];
  views.push("/sweep", "/training");
  for (const address of ["/", ...views.map((view) => `/runs/${run}${view}`)]) {
    await open(page, address);
    await expect(
      page.getByRole("heading", { name: address.endsWith("label") ? "Blind annotation" : name }),
    ).toBeVisible();
    await expect(page.locator(".forged")).toHaveCount(0);
  }
  await open(page, `/new?from=${run}`);
  await expect(page.getByRole("group", { name: "The run" }).getByLabel(/^Name/)).toHaveValue(name);
});

test("a long list is paged, and a failed run says why", async ({ page }, info) => {
  const run = await finishedRun(page, experiment("Paged"));
  await open(page, `/runs/${run}/items`);
  await expect(page.locator(".excerpt")).toHaveCount(25);
  await page.getByRole("link", { name: "Next" }).click();
  await expect(page.locator(".excerpt")).toHaveCount(5);

  const failed = await finishedRun(page, experiment("No model", [info.outputDir]), "failed");
  await open(page, `/runs/${failed}`);
  await expect(page.locator(".problem")).toContainText("config.json");
  await expect(page.getByRole("button", { name: "Resume" })).toBeVisible();
});

test("picked runs are compared, or shown as a series in any order", async ({ page }, info) => {
  for (const step of ["100", "200", "300"]) {
    cpSync(TINY_MODEL, info.outputPath(`checkpoint-${step}`), { recursive: true });
  }
  const checkpoints = (...steps: string[]) => steps.map((step) => info.outputPath(`checkpoint-${step}`));
  await finishedRun(page, experiment("Early", checkpoints("100", "200")));
  await finishedRun(page, experiment("Late", checkpoints("300")).replace("items = 30", "items = 10"));
  await open(page, "/");
  for (const name of ["Early", "Late"]) {
    await page.locator(".run", { hasText: name }).getByLabel("Pick to compare").check();
  }
  await page.getByRole("link", { name: "Compare" }).click();
  await expect(page.getByText("On the 10 traces that both have")).toBeVisible();
  await expect(page.getByRole("row", { name: "items 30 10" })).toBeVisible();

  await page.goBack();
  await page.getByRole("link", { name: "Series" }).click();
  const models = page.locator(".side h3 a");
  await expect(models).toHaveText(["100", "200", "300"]);
  await expect(page.locator(".warning")).toContainText("differ in more than their models: items");
  await page.getByRole("link", { name: "Move earlier" }).last().click();
  await expect(models).toHaveText(["100", "300", "200"]);
  await page.keyboard.press("ArrowRight");
  await expect(page.getByText("2 of 10")).toBeVisible();
  await open(page, page.url());
  await expect(models).toHaveText(["100", "300", "200"]);
  await audit(page, "series");
});

test("the WebAssembly comes in Brotli to a browser that takes it, and in gzip to one that does not", async ({
  page,
}) => {
  const fetched = (accepted: string) =>
    page.request.get("/assets/app_bg.wasm", { headers: { "accept-encoding": accepted } });
  const replies = [await fetched("gzip, deflate, br"), await fetched("gzip, deflate")] as const;
  expect(replies.map((reply) => reply.headers()["content-encoding"])).toEqual(["br", "gzip"]);
  const [first, second] = [await replies[0].body(), await replies[1].body()];
  expect([first.toString("latin1", 0, 4), first.equals(second)]).toEqual(["\0asm", true]);
});
