import { defineConfig } from "@playwright/test";
import { existsSync } from "node:fs";
import path from "node:path";

const folders = (process.env.PATH ?? "").split(path.delimiter);
const onPath = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
  folders.map((folder) => path.join(folder, name)),
);

export default defineConfig({
  testDir: "tests",
  // The model takes every core.
  workers: 1,
  timeout: 1_200_000,
  expect: { timeout: 20_000 },
  reporter: "list",
  use: {
    viewport: { width: 1400, height: 900 },
    actionTimeout: 20_000,
    // The test proxy's certificate is self-signed.
    ignoreHTTPSErrors: Boolean(process.env.THROUGHLINE_TEST_PROXY),
    ...(process.env.FIREFOX
      ? { browserName: "firefox", channel: "moz-firefox", launchOptions: { executablePath: process.env.FIREFOX } }
      : { launchOptions: { executablePath: process.env.CHROMIUM ?? onPath.find((file) => existsSync(file)) } }),
  },
});
