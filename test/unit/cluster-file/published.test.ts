// The JSON Schema and the tables in the manual are generated here. To bring them up to date:
// npx vitest run test/unit/cluster-file/published.test.ts --update
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Ajv } from 'ajv';
import { format, resolveConfig } from 'prettier';
import { expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { RESERVED_ETCD_FLAGS } from '../../../cluster/etcd.ts';
import { pathsOf, SCHEMAS } from '../../../config/documents.ts';
import { FEATURE_GATES, FIELD_RULES, SKIPPABLE_PHASES } from '../../../config/fields.ts';
import { INIT_FLAGS } from '../../../config/init.ts';
import { jsonSchema } from '../../../config/json-schema.ts';
import { parse } from './files.ts';

const pathOf = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
const manual = pathOf('../../../docs/cluster-file.md');

async function expectCurrent(filepath: string, text: string) {
  await expect(await format(text, { ...(await resolveConfig(filepath)), filepath })).toMatchFileSnapshot(filepath);
}

it('publishes the current JSON Schema', async () => {
  await expectCurrent(pathOf('../../../schema/cluster.schema.json'), JSON.stringify(jsonSchema()));
});

it('has a JSON Schema that accepts a full file and refuses a typo', () => {
  const validate = new Ajv({ strictTypes: false }).compile(jsonSchema());
  const verdicts = (text) => parseAllDocuments(text).map((document) => validate(document.toJS()));
  const full = readFileSync(pathOf('full.yaml'), 'utf8');
  expect(verdicts(full)).toEqual([true, true, true]);
  const faulty = full.replace('role: worker', 'role: master').replace('podSubnet', 'podsubnet').replace('200', 'many');
  expect(verdicts(faulty)).toEqual([false, false, false]);
});

it.each(Object.keys(SCHEMAS).filter((kind) => kind !== 'Cluster'))(
  'has a rule for each field of %s, and no stale rule',
  (kind) => {
    const paths = pathsOf(Object.values(SCHEMAS[kind])[0]);
    const leaves = paths.filter((path) => !paths.some((other) => other.startsWith(`${path}.`)));
    const ruled = FIELD_RULES.filter(({ kinds }) => kinds.includes(kind)).flatMap(({ paths }) => paths);
    expect(leaves.filter((leaf) => !ruled.some((path) => path === '*' || `${leaf}.`.startsWith(`${path}.`)))).toEqual(
      [],
    );
    expect(ruled.filter((path) => path !== '*' && !paths.includes(path))).toEqual([]);
  },
);

it('prints the current tables in the manual', async () => {
  const code = (words) => words.map((word) => (word === '*' ? 'All others' : `\`${word}\``)).join(', ');
  const table = (head, rows) =>
    [head, head.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n');
  const treated = ({ treatment, unless }) =>
    treatment + (unless === undefined ? '' : `, unless \`${JSON.stringify(unless)}\``);
  const blocks = {
    fields: table(
      ['Document', 'Fields', 'Treatment', 'Note'],
      FIELD_RULES.map((rule) => [
        rule.kinds
          .join(', ')
          .replace(/Configuration,/, '-,')
          .replace('-, ', '- and ') + (rule.only ? ` (${rule.only})` : ''),
        code(rule.paths),
        treated(rule),
        rule.note,
      ]),
    ),
    gates: table(
      ['Gate', 'Treatment', 'Note'],
      Object.entries(FEATURE_GATES).map(([name, rule]) => [code([name]), treated(rule), rule.note]),
    ),
    phases: code(SKIPPABLE_PHASES),
    etcd: code(RESERVED_ETCD_FLAGS),
    flags: table(
      ['Flag', 'Repeats', 'Meaning'],
      INIT_FLAGS.map((row) => [code([`--${row.flag} ${row.value}`]), row.repeatable ? 'yes' : '', row.help]),
    ),
  };
  let text = readFileSync(manual, 'utf8');
  for (const [name, block] of Object.entries(blocks)) {
    const marked = new RegExp(`(?<=<!-- generated: ${name} -->).*?(?=<!-- end -->)`, 's');
    expect(text).toMatch(marked);
    text = text.replace(marked, () => `\n\n${block}\n\n`);
  }
  await expectCurrent(manual, text);
});

it("accepts the manual's first example without a warning", () => {
  const [, example] = /```yaml\n(.*?)```/s.exec(readFileSync(manual, 'utf8'));
  expect(parse(example)).toMatchObject({ cluster: { name: 'prod' }, warnings: [] });
});
