// Writes the library's types as one file: tsx scripts/declarations.ts [folder, default dist]
import { generateDtsBundle } from 'dts-bundle-generator';
import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import ts from 'typescript';

const root = join(import.meta.dirname, '..');
const outdir = resolve(process.argv[2] ?? join(root, 'dist'));
const stage = await mkdtemp(join(tmpdir(), 'slipway-types-'));
const staged = (source: string) => join(stage, source.replace(/\.ts$/, '.d.ts'));

// File by file, which takes a fraction of the time of checking the program. So a public type must be written out:
// one that would have to be inferred becomes `any`.
const sources = new Set(['client/index.ts']);
for (const source of sources) {
  const { outputText } = ts.transpileDeclaration(await readFile(join(root, source), 'utf8'), { fileName: source });
  await mkdir(dirname(staged(source)), { recursive: true });
  await writeFile(staged(source), outputText);
  for (const { fileName } of ts.preProcessFile(outputText).importedFiles) {
    if (/^\..*\.ts$/.test(fileName)) sources.add(join(dirname(source), fileName));
  }
}

const preferredConfigPath = join(stage, 'tsconfig.json');
const compilerOptions = { strict: true, skipLibCheck: true, module: 'preserve', lib: ['ES2023'], types: [] };
await writeFile(preferredConfigPath, JSON.stringify({ compilerOptions }));
// Only what client/index.ts names can be imported.
const output = { exportReferencedTypes: false, noBanner: true };
const declarations = generateDtsBundle([{ filePath: staged('client/index.ts'), output }], { preferredConfigPath });
await rm(stage, { recursive: true });
await mkdir(outdir, { recursive: true });
await writeFile(join(outdir, 'index.d.ts'), declarations.join(''));
