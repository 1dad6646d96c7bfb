// Short fault campaigns. scripts/chaos runs long ones, and plants bugs.

import assert from "node:assert/strict";
import { test } from "node:test";
import { BUGS } from "../../chaos/bugs.js";
import { campaign } from "../../chaos/campaign.js";
import { planted } from "../../chaos/plant.js";

for (const brokers of [1, 3]) {
  test(`no promise is broken by 20 faults, with ${brokers} of the broker`, async () => {
    const { violations, counts } = await campaign({ seed: 1, brokers, faults: 20 });
    assert.deepEqual(violations.slice(0, 10), []);
    for (const [name, count] of Object.entries(counts)) assert.ok(count > 0, `no ${name}`);
  });
}

test("every bug can still be planted", () => BUGS.forEach(planted));
