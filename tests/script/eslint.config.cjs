// CommonJS, because only `require` follows NODE_PATH to the packages in `.dev`.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  {
    languageOptions: { ecmaVersion: 2024, sourceType: "script", globals: globals.browser },
    linterOptions: { reportUnusedDisableDirectives: "error" },
    rules: {
      eqeqeq: ["error", "always", { null: "ignore" }],
      // A forgotten variable of one of these names would silently be the window's.
      "no-restricted-globals": ["error", "event", "length", "name", "parent", "status", "top"],
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
    },
  },
];
