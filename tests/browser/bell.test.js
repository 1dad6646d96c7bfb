import assert from "node:assert/strict";
import { test } from "node:test";
import { ORIGIN, becomes, expectAccessible, openTab, startForPages } from "../support/browser.js";
import { inboxOf, notice, notify, notifyBatch } from "../support/inbox.js";
import { range } from "../support/traffic.js";

const known = (kind, payload) => ({ users: ["ada"], known: { [kind]: payload } });
const share = (resource_type, more) =>
  known("share_granted", {
    resource_type,
    resource_id: "r/1",
    resource_name: "Plans",
    role: "viewer",
    ...more,
  });

/** Oldest first: the title, the body and the link. */
const rows = () =>
  [...bell.shadowRoot.querySelectorAll(".open")]
    .reverse()
    .map((row) => [
      row.querySelector(".title").textContent,
      row.querySelector(".body").textContent,
      row.getAttribute("href"),
    ]);
const focused = () =>
  bell.shadowRoot.activeElement?.ariaLabel ??
  bell.shadowRoot.activeElement?.querySelector(".title")?.textContent;

async function opened(t, notices, options) {
  const cluster = await startForPages(t);
  assert.deepEqual((await notifyBatch(cluster, notices)).errors, []);
  const page = await openTab(t, cluster, options);
  await page.locator(".bell").click();
  return { cluster, page, inbox: await inboxOf(cluster) };
}

test("the four kinds have templates and routes, and any other a general one", async (t) => {
  const { page } = await opened(t, [
    share("folder", { resource_path: "/Plans" }),
    share("file"),
    share("drive", { navigate_folder_id: "root" }),
    share("address_book"),
    known("new_login_from_new_device", { device: "Firefox", location: "Lyon" }),
    known("job_completed_for_you", {
      name: "Export",
      success: false,
      message: "No room",
      url: "/jobs/1",
    }),
    known("storage_quota_threshold", { used_bytes: 9e9, quota_bytes: 1e10, threshold_percent: 90 }),
    notice("ada", { title: "Shipped", body: "Order 7", url: "https://example.com/7" }),
    notice("ada", null, { kind: "constructor" }),
    notice("ada", [7], { kind: "share_granted" }),
  ]);
  await becomes(page, rows, [
    ["“Plans” was shared with you", "folder · viewer · /Plans", "/files/r%2F1"],
    ["“Plans” was shared with you", "file · viewer", "/shared-with-me?file=r%2F1"],
    ["“Plans” was shared with you", "drive · viewer", "/files/root"],
    ["“Plans” was shared with you", "address book · viewer", null],
    ["New sign-in from Firefox", "Lyon", null],
    ["Export failed", "No room", "/jobs/1"],
    ["Your storage is 90% full", "9 GB of 10 GB used", null],
    ["Shipped", "Order 7", "https://example.com/7"],
    ["Constructor", "", null],
    ["Something was shared with you", "", null],
  ]);
  assert.deepEqual(page.complaints, []);
});

test("markup in a payload stays text, and only http(s) and relative links are links", async (t) => {
  const markup = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>';
  const urls = [
    "javascript:alert(1)",
    " JaVa\tScript:alert(1)",
    "data:text/html,x",
    "blob:http://a/b",
    "http://[",
    ["/a"],
  ];
  const { cluster, page } = await opened(
    t,
    urls.map((url) => notice("ada", { title: markup, body: markup, url })),
  );
  await becomes(
    page,
    rows,
    urls.map(() => [markup, markup, null]),
  );
  await page.keyboard.press("Escape");
  await notify(cluster, "ada", { title: markup });
  assert.equal(await page.locator(".toast").textContent(), markup);
  await page.evaluate(() => (bell.route = () => "javascript:alert(1)"));
  await page.locator(".bell").click();
  assert.equal(await page.locator("img, script, a").count(), 0);
  assert.equal(await page.evaluate(() => window.hacked), undefined);
});

test("templates, the route and the labels can be replaced", async (t) => {
  const { page } = await opened(t, [
    notice("ada", { n: 7 }),
    share("folder"),
    notice("ada", {}, { kind: "broken" }),
  ]);
  await page.keyboard.press("Escape");
  await page.evaluate(() => {
    bell.templates = {
      test: ({ n }) => ({ title: `Order ${n}`, url: "/orders" }),
      broken: ({ a }) => a.b,
    };
    bell.route = (row, url) => (row.kind === "share_granted" ? "/mine" : url);
    bell.labels = { bell: (unread) => `Avis : ${unread}` };
  });
  await page.getByRole("button", { name: "Avis : 3" }).click();
  await becomes(page, rows, [
    ["Order 7", "", "/orders"],
    ["“Plans” was shared with you", "folder · viewer", "/mine"],
    ["Broken", "", null],
  ]);
  assert.match(page.crashes.pop(), /reading 'b'/);
});

test("a click marks the row and follows its link, unless the page takes over", async (t) => {
  const { page, inbox } = await opened(
    t,
    ["a", "b"].map((name) => notice("ada", { title: name, url: `/${name}` })),
  );
  await page.evaluate(() => {
    const take = (event) => (event.preventDefault(), (window.taken = event.detail.url));
    document.addEventListener("belfry-open", take, { once: true });
  });
  await page.locator('[href="/a"]').click();
  await becomes(page, () => [window.taken, location.pathname], ["/a", "/"]);
  await page.locator(".bell").click();
  await page.locator('[href="/b"]').click();
  await page.waitForURL(`${ORIGIN}/b`);
  assert.equal(await inbox.unread(), 0);
});

test("only a fresh row gets a toast, for 4 s, and it is spoken", async (t) => {
  const { cluster, page } = await opened(t, [notice("ada", { title: "Old" })], {
    prepare: (blank) => blank.clock.install(),
  });
  await page.keyboard.press("Escape");
  await page.clock.pauseAt(Date.now() + 1000);
  await notify(cluster, "ada", { title: "New" });
  await page.getByRole("status").getByText("New").waitFor({ state: "attached" });
  await page.clock.runFor(3900);
  assert.deepEqual(await page.locator(".toast").allTextContents(), ["New"]);
  await page.clock.runFor(200);
  assert.equal(await page.locator(".toast").count(), 0);
});

test("the keyboard reaches everything, and the focus is never lost", async (t) => {
  const { page, inbox } = await opened(
    t,
    ["a", "b", "c"].map((title) => notice("ada", { title })),
  );
  for (const [key, expected] of [
    ["Escape", "Notifications, 3 unread"],
    ["Enter", "Notifications"],
    ["ArrowDown", "c"],
    ["End", "a"],
    ["ArrowUp", "b"],
    ["Tab", "Mark as read: b"],
    ["Enter", "b"],
    ["Tab", "Delete: b"],
    ["Space", "a"],
    ["Escape", "Notifications, 2 unread"],
  ]) {
    await page.keyboard.press(key);
    await becomes(page, focused, expected);
  }
  await page.evaluate(() => bus.notifications.refresh());
  assert.deepEqual(
    (await inbox.all()).map(({ payload }) => payload.title),
    ["a", "c"],
  );
});

test("older pages are shown on request, and all can be marked", async (t) => {
  const { page } = await opened(
    t,
    range(120, (n) => notice("ada", { title: n })),
  );
  assert.equal(await page.locator(".badge").textContent(), "99+");
  for (const first of ["69", "19"]) {
    await page.getByText("Show older").click();
    await becomes(page, focused, first);
  }
  assert.equal(await page.locator("li.unread").count(), 120);
  assert.equal(await page.getByText("Show older").isVisible(), false);
  await page.getByText("Mark all as read").click();
  assert.equal(await page.locator("li.unread").count(), 0);
});

test("it reopens at the top, deletes once for a double click, and closes behind the focus", async (t) => {
  const { page } = await opened(
    t,
    range(40, (n) => notice("ada", { title: n })),
  );
  await page.evaluate(() => {
    bell.templates = undefined;
    bell.after(document.createElement("input"));
  });
  await page.keyboard.press("End");
  for (let i = 0; i < 3; i++) await page.keyboard.press("Tab");
  await becomes(page, () => document.activeElement.tagName, "INPUT");
  assert.equal(await page.getByRole("dialog").count(), 0);
  await page.locator(".bell").click();
  await becomes(page, () => bell.shadowRoot.querySelector(".scroll").scrollTop, 0);
  await page.getByRole("button", { name: "Delete: 39" }).dblclick();
  assert.equal(await page.locator("li").count(), 39);
});

for (const [colorScheme, background] of [
  ["light", "rgb(255, 255, 255)"],
  ["dark", "rgb(30, 33, 43)"],
]) {
  test(`in ${colorScheme} it is accessible, fits a narrow screen and takes variables`, async (t) => {
    const viewport = { width: 320, height: 480 };
    const notices = range(20, () => notice("ada", { title: "x".repeat(500), body: "y", url: "/" }));
    const { page } = await opened(t, notices, { colorScheme, viewport });
    await expectAccessible(page);
    const { x, y, width, height } = await page.getByRole("dialog").boundingBox();
    assert.ok(x >= 0 && y >= 0 && x + width <= viewport.width && y + height <= viewport.height);
    const colour = () => getComputedStyle(bell.shadowRoot.querySelector(".panel")).backgroundColor;
    await becomes(page, colour, background);
    await page.evaluate(() =>
      document.body.style.setProperty("--belfry-background", "rgb(1, 2, 3)"),
    );
    await becomes(page, colour, "rgb(1, 2, 3)");
  });
}
