const js = require("@eslint/js");
const globals = require("globals");

// html.c defines `served` ahead of live.js.
module.exports = [
  js.configs.recommended,
  { languageOptions: { sourceType: "script", globals: { ...globals.browser, served: "readonly" } } },
  { files: ["tests/workloads/**"], languageOptions: { globals: globals.node } },
  { files: ["**/*.mjs"], languageOptions: { sourceType: "module" } },
];
