import { chromium } from "playwright-core";

/** Debian's Chromium, headless. */
export const launchChromium = () =>
  chromium.launch({ executablePath: "/usr/bin/chromium", args: ["--no-proxy-server"] });
