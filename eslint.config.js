import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import { builtinModules } from 'node:module';
import tseslint from 'typescript-eslint';

/** The folders that each folder may import. */
const base = ['cluster', 'render', 'config', 'access', 'audit', 'inspect', 'activities'];
const layers = {
  cluster: [],
  render: ['cluster'],
  config: ['cluster', 'render'],
  access: ['cluster'],
  audit: ['cluster'],
  inspect: ['cluster', 'audit'],
  activities: base,
  planner: base,
  workflows: ['cluster', 'audit', 'inspect'],
  workers: [...base, 'planner'],
  client: [...base, 'planner', 'workers'],
  cli: [...base, 'planner', 'workers', 'client', 'console'],
  console: ['cluster', 'audit', 'inspect', 'client'],
};
const folders = [...Object.keys(layers), 'scripts', 'test'];
const source = [...Object.keys(layers), 'scripts'].map((folder) => `${folder}/**/*.{ts,tsx}`);

/** The folders of which only types may be imported. */
const typesOnly = { workflows: ['activities'], audit: ['activities'], inspect: ['activities'], workers: ['workflows'] };

function layering(folder) {
  return folders
    .filter((other) => other !== folder && !layers[folder].includes(other))
    .map((other) => {
      const allowTypeImports = typesOnly[folder]?.includes(other) ?? false;
      const message = `${folder}/ may import ${allowTypeImports ? 'only types' : 'nothing'} from ${other}/.`;
      return { regex: `^(\\.\\./)+${other}/`, allowTypeImports, message };
    });
}

const noNode = {
  regex: `^(node:|(${builtinModules.join('|')})$)`,
  message: "This file runs inside a workflow, which has none of Node's modules.",
};
const noIo = {
  regex: '^(node:)?(fs|child_process|dgram|dns|http|https|http2|tls)(/|$)',
  message: 'Renderers are pure: do the I/O in an activity.',
};
const noTemporal = { regex: '^@temporalio/', message: 'This layer knows nothing of Temporal.' };

function restrict(files, patterns) {
  // The rule for imports does not see import(), so the same patterns are applied to it as syntax.
  const dynamic = patterns.map(({ regex, message }) => ({
    selector: `ImportExpression > Literal[value=/${regex.replaceAll('/', '\\u002F')}/]`,
    message,
  }));
  return {
    files,
    rules: {
      '@typescript-eslint/no-restricted-imports': ['error', { patterns }],
      'no-restricted-syntax': ['error', ...dynamic],
    },
  };
}

export default defineConfig(
  { ignores: ['dist/'] },
  js.configs.recommended,
  tseslint.configs.strict,
  {
    rules: {
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
    },
  },
  {
    files: ['**/*.cjs'],
    languageOptions: { sourceType: 'commonjs' },
    rules: { '@typescript-eslint/no-require-imports': 'off' },
  },
  {
    files: source,
    extends: [tseslint.configs.strictTypeCheckedOnly],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
    },
  },
  Object.keys(layers).map((folder) => restrict([`${folder}/**/*.ts`], layering(folder))),
  restrict(['console/web/**/*.{ts,tsx}'], [...layering('inspect'), noNode]),
  restrict(['cluster/**/*.ts'], [...layering('cluster'), noTemporal, noNode]),
  ['config', 'access', 'audit', 'inspect', 'planner'].map((folder) =>
    restrict([`${folder}/**/*.ts`], [...layering(folder), noTemporal]),
  ),
  restrict(['workflows/**/*.ts'], [...layering('workflows'), noNode]),
  restrict(['render/**/*.ts'], [...layering('render'), noTemporal, noIo]),
);
