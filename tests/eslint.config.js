import js from "@eslint/js";
import globals from "globals";

const IN_PAGES = ["gateway/web/src/**", "gateway/web/demo/public/*"];
const DRIVING_PAGES = ["tests/browser/*", "tests/support/browser.js", "tests/bench/bell.js"];

export default [
  js.configs.recommended,
  {
    rules: { eqeqeq: "error", "prefer-const": "error", "no-var": "error" },
  },
  { ignores: IN_PAGES, languageOptions: { globals: globals.node } },
  { files: [...IN_PAGES, ...DRIVING_PAGES], languageOptions: { globals: globals.browser } },
  {
    files: DRIVING_PAGES,
    languageOptions: {
      globals: { bus: "readonly", bell: "readonly", seen: "readonly", listen: "readonly" },
    },
  },
  { files: ["**/bun-peer.js"], languageOptions: { globals: { Bun: "readonly" } } },
];
