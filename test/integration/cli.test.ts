// The built program, on what needs no cluster.
import { execFile, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, openSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { aptInstall } from '../lab/tools.ts';

const root = join(import.meta.dirname, '../..');
mkdirSync(join(root, 'node_modules/.cache'), { recursive: true });
const built = mkdtempSync(join(root, 'node_modules/.cache/cli-'));
const program = join(built, 'slipway.js');
const folder = mkdtempSync(join(tmpdir(), 'slipway-cli-'));
const place = { cwd: folder, env: { PATH: process.env.PATH, HOME: folder, SLIPWAY_HOME: join(folder, 'home') } };
const INIT = ['init', '--control-plane', '192.0.2.11', '--kubernetes-version', 'v1.34.3'];

const slipway = (args, options = {}) => spawnSync(program, args, { ...place, encoding: 'utf8', ...options });

beforeAll(async () => {
  await promisify(execFile)('npx', ['tsx', 'scripts/build.ts', built], { cwd: root });
  // Its host is never dialled: only offline commands get as far as reading this file.
  writeFileSync(join(folder, 'sample.yaml'), slipway(INIT).stdout);
});
afterAll(() => [built, folder].forEach((path) => rmSync(path, { recursive: true, force: true })));

test('init writes a file that validate accepts, and never replaces one', () => {
  const path = join(folder, 'new.yaml');
  expect(slipway([...INIT, '--worker', '192.0.2.12,192.0.2.13', '--out', 'new.yaml']).stdout).toContain(path);
  expect(slipway(['validate', '-f', path])).toMatchObject({ status: 0, stdout: expect.stringContaining('2 workers') });
  const before = readFileSync(path, 'utf8');
  expect(slipway([...INIT, '--out', path])).toMatchObject({ status: 2, stderr: expect.stringContaining('exists') });
  expect(readFileSync(path, 'utf8')).toBe(before);
});

test('render prints the full path of each file that it writes', () => {
  const paths = slipway('render -f sample.yaml --node-name cp --address 192.0.2.11 --out r'.split(' '))
    .stdout.trim()
    .split('\n');
  expect(paths).toContain(join(folder, 'r/etc/kubernetes/manifests/etcd.yaml'));
  expect(paths.filter((path) => !statSync(path).isFile())).toEqual([]);
});

test.each([
  [['aply'], 'Did you mean apply'],
  [['apply', '--yse'], 'unknown option'],
  [['apply', 'prod.yaml'], 'too many arguments'],
  [['apply', '--limit', ' '], 'empty'],
  [['apply', '-f', 'a', '-f', 'b'], 'only once'],
  [['apply', '--plan', 'p', '--limit', 'a'], 'cannot be used with'],
  [['apply', '--plan', 'sample.yaml'], 'not a saved plan'],
  [['apply', '--plan', 'absent.json'], 'cannot be read'],
  [['skip'], 'missing required argument'],
  [['render'], '--node-name'],
  [['completion', 'csh'], 'bash, zsh, fish'],
  [['install-temporal', '--from', 'sample.yaml'], 'SHA-256'],
  [['init'], '--control-plane'],
  [['validate'], 'cluster.yaml'],
  [['kubeconfig', '--ttl', '8'], 'not a duration'],
])('%j exits 2 and says why, in JSON too', (args, why) => {
  const { status, stdout, stderr } = slipway([...args, '-o', 'json']);
  expect([status, stderr]).toEqual([2, expect.stringContaining(why)]);
  expect(JSON.parse(stdout)).toMatchObject({ format: 1, kind: 'Error', exitCode: 2 });
});

test("every command's help has an example, and the manual names the command and its flags", () => {
  const manual = readFileSync(join(root, 'docs/commands.md'), 'utf8');
  const listed = slipway(['--help']).stdout.match(/(?<=^ {2})[a-z][a-z-]*/gm);
  expect(listed).toContain('apply');
  for (const command of [...listed, 'certs check', 'certs renew']) {
    const { status, stdout } = slipway([...command.split(' '), '--help']);
    expect([status, stdout]).toEqual([0, expect.stringContaining(`Example:\n  slipway ${command}`)]);
    for (const word of [`\`${command}`, ...stdout.match(/--[a-z-]+/g)]) expect(manual).toContain(word);
  }
});

test("--version is the package's", () => {
  expect(slipway(['--version']).stdout.trim()).toBe(
    JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')).version,
  );
});

// `validate` renders each component with its patches, which takes one package of five small files.
test.each([
  [['--help'], []],
  [INIT, []],
  [['validate', '-f', 'sample.yaml'], ['rfc6902']],
])('%j loads no package but %j, and so starts quickly', (args, needed) => {
  const { status, stderr } = slipway(args, { env: { ...place.env, NODE_DEBUG: 'esm' }, maxBuffer: 2 ** 28 });
  const packages = new Set(stderr.match(/(?<=node_modules\/)[@\w-]+/g));
  expect([status, stderr.includes('/slipway.js')]).toEqual([0, true]);
  expect([...packages]).toEqual(needed);
});

test('the package depends on just what the build loads, and on exact versions of Temporal', () => {
  const { dependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const files = readdirSync(built).filter((name) => /^(part-|slipway|index|failure-)/.test(name));
  const code = files.map((name) => readFileSync(join(built, name), 'utf8')).join('\n');
  const loaded = code.matchAll(
    /(?:^import |^(?:import|export|}) .*from |\bimport\(|^const .* = require\()["']((?:@[\w-]+\/)?\w[\w.-]*)["'/]/gm,
  );
  const packages = [...loaded].map(([, name]) => name).filter((name) => !isBuiltin(name));
  expect([...new Set(packages)].sort()).toEqual(Object.keys(dependencies));
  for (const [name, version] of Object.entries(dependencies))
    if (name.startsWith('@temporalio/')) expect(version).toMatch(/^\d+\.\d+\.\d+$/);
});

const COMPLETIONS = [
  ['cer\tch\t--outp\tj\t', 'certs check --output json'],
  ['apply -f sample.y\t--take\t', 'apply -f sample.yaml --take-over'],
  ['plan --output=te\t', 'plan --output=text'],
  ['restore sample.y\t', 'restore sample.yaml'],
  ['completion f\t', 'completion fish'],
];

test.each([
  ['bash', 'bash --norc', ''],
  ['zsh', 'zsh -f', 'autoload compinit; compinit -uD;'],
])('%s completes commands, flags, values and files at a terminal', async (shell, start, setUp) => {
  await aptInstall(shell);
  writeFileSync(join(folder, `${shell}.rc`), slipway(['completion', shell]).stdout);
  const prelude = `${setUp} source ./${shell}.rc; slipway() { echo "$*" >>${shell}.ran; }`;
  const input = [prelude, ...COMPLETIONS.map(([keys]) => `slipway ${keys}`), 'exit\n'].join('\n');
  const terminal = spawn('script', ['-qec', start, '/dev/null'], { ...place, env: { ...place.env, TERM: 'xterm' } });
  terminal.stdout.resume();
  terminal.stdin.write(input);
  await once(terminal, 'close');
  expect(readFileSync(join(folder, `${shell}.ran`), 'utf8')).toBe(COMPLETIONS.map(([, line]) => `${line}\n`).join(''));
});

test('fish completes them too', async () => {
  await aptInstall('fish');
  const lines = ['cer', 'certs ch', 'certs check --outp', 'plan -o j', 'apply -f sample.y', 'completion f'];
  const script = `function slipway; end; source ./fish.rc; ${lines.map((line) => `complete -C 'slipway ${line}'`).join(';')}`;
  writeFileSync(join(folder, 'fish.rc'), slipway(['completion', 'fish']).stdout);
  const { stdout } = spawnSync('fish', ['--no-config', '-c', script], { ...place, encoding: 'utf8' });
  expect(stdout.match(/^\S+/gm)).toEqual(['certs', 'check', '--output', 'json', 'sample.yaml', 'fish']);
});

test('output that cannot be written is a failure', () => {
  expect(slipway(INIT, { stdio: ['ignore', openSync('/dev/full', 'w'), 'pipe'] }).status).toBe(1);
});

test.each(['SIGINT', 'SIGTERM'])('%s while a host hangs exits 130', async (signal) => {
  const silent = createServer((socket) => socket.on('error', () => undefined).resume());
  await once(silent.listen(0, '127.0.0.1'), 'listening');
  const key = join(folder, signal);
  spawnSync('ssh-keygen', ['-t', 'ed25519', '-N', '', '-f', key]);
  const ssh = `ssh: {host: 127.0.0.1, port: ${silent.address().port}, keyFile: ${key}}`;
  const sample = readFileSync(join(folder, 'sample.yaml'), 'utf8');
  writeFileSync(`${key}.yaml`, sample.replace('role: control-plane', `role: control-plane, ${ssh}`));
  expect(readFileSync(`${key}.yaml`, 'utf8')).toContain(ssh);

  const child = spawn(program, ['plan', '-f', `${key}.yaml`], place);
  const [said, closed] = [child.stderr.toArray(), once(child, 'close')];
  await Promise.race([once(silent, 'connection'), closed]);
  child.kill(signal);
  silent.close();
  expect([(await closed)[0], (await said).join('')]).toEqual([
    130,
    expect.stringContaining('No operation was started'),
  ]);
});
