import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";

const MARKUP_SINKS = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc"];

export default defineConfig([
  globalIgnores(["build*/"]),
  {
    files: ["src/report/html/page/*.js"],
    extends: [js.configs.recommended],
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...MARKUP_SINKS.map((property) => ({ property, message: "Names from a binary must stay text; use dom.js." })),
      ],
      "no-restricted-syntax": [
        "error",
        {
          selector: "ImportNamespaceSpecifier, ExportDefaultDeclaration",
          message: "page.c concatenates the modules without their imports, so only plain named imports work.",
        },
      ],
    },
  },
]);
