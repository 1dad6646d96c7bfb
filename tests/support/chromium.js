import { chromium } from "playwright-core";

/** Debian's Chromium, headless. `program` may name another of its builds. */
export const launchChromium = (program = "chromium") =>
  chromium.launch({ executablePath: `/usr/bin/${program}`, args: ["--no-proxy-server"] });
