// The bell in Chromium, once its user has paged through a whole inbox.

import { token } from "../support/cluster.js";
import { notice, notifyBatch } from "../support/inbox.js";
import { launchChromium } from "../support/chromium.js";
import { range } from "../support/traffic.js";
import { median, timed } from "./measure.js";
import { withStorage } from "./systems.js";

const PAYLOAD = { title: "Your export is ready", body: "x".repeat(150) };

/** Runs in the page. */
async function prepare([url, bearer]) {
  const { MessageBusClient } = await import(`${url}/belfry.js`);
  const bell = document.body.appendChild(document.createElement("belfry-bell"));
  bell.client = new MessageBusClient({ url, getToken: () => bearer });
  const find = (selector) => bell.shadowRoot.querySelector(selector);
  const drawn = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const shows = async (count) => {
    do await drawn();
    while (find("ul").children.length !== count);
  };
  Object.assign(window, { find, shows, store: bell.client.notifications });
  await window.store.refresh();
}

async function timings(cluster, browser, size) {
  const user = `reader${size}`;
  for (let done = 0; done < size; done += 1000) {
    await notifyBatch(
      cluster,
      range(1000, () => notice(user, PAYLOAD)),
    );
  }
  const page = await browser.newPage();
  await page.goto(`${cluster.gateway.url}/api/config`);
  await page.evaluate(prepare, [cluster.gateway.url, await token({ sub: user })]);
  const click = (selector, rows) =>
    page.evaluate(
      async ([target, count]) => {
        const start = performance.now();
        window.find(target).click();
        await window.shows(count);
        return performance.now() - start;
      },
      [selector, rows],
    );
  const opening = await click(".bell", 50);
  const [pages, marks, arrivals] = [[], [], []];
  for (let rows = 100; rows <= size; rows += 50) pages.push(await click(".older", rows));
  for (let i = 0; i < 5; i++) {
    marks.push(await click(".unread .mark", size));
    await page.evaluate(() => window.store.refresh());
    const shown = page.evaluate(async (count) => {
      const top = window.find("li");
      while (window.find("li") === top) await window.shows(count);
    }, size);
    arrivals.push(await timed(() => Promise.all([notifyBatch(cluster, [notice(user)]), shown])));
  }
  const refresh = await timed(() => page.evaluate(() => window.store.refresh()));
  await page.close();
  return {
    "Opening it, with an inbox of 1,000 rows and of 10,000": opening,
    "Showing 50 more, near the end of those": median(pages.slice(-5)),
    "Marking one read, with all of them shown": median(marks),
    "A new one, from `Notify` to the screen": median(arrivals),
    "Fetching them all again, as a change in another tab does": refresh,
  };
}

export const BELL = {
  name: "Bell",
  run: () =>
    withStorage(async (cluster) => {
      const browser = await launchChromium();
      try {
        const usual = await timings(cluster, browser, 1000);
        const large = await timings(cluster, browser, 10_000);
        return Object.keys(usual).map((name) => [
          name,
          `${usual[name].toFixed(0)} and ${large[name].toFixed(0)} ms`,
        ]);
      } finally {
        await browser.close();
      }
    }),
};
