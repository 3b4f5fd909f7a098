// Runs whole commands in this process, with an operator's home and fake hosts.
import { expect, vi } from 'vitest';
import { run } from '../../cli/program.ts';

const wiring = vi.hoisted(() => ({ options: undefined }));
vi.mock('../../client/cluster.ts', async (original) => {
  const real = await original();
  return { ...real, openCluster: (file, options) => real.openCluster(file, options.hosts ? options : wiring.options) };
});

/** Ctrl-C is pressed when standard error matches `interruptAt`. */
export async function slipway(operator, file, words, interruptAt?) {
  const path = await operator.write(file);
  wiring.options = { env: operator.env, hosts: operator.line.host, pollMs: 1, backoffMs: 1 };
  const said = { stdout: '', stderr: '' };
  const interrupt = new AbortController();
  const spies = Object.keys(said).map((name) =>
    vi.spyOn(process[name], 'write').mockImplementation((text) => {
      said[name] += text;
      if (interruptAt?.test(said.stderr)) interrupt.abort();
      return true;
    }),
  );
  const code = await run([...words.split(' '), '-f', path], interrupt.signal).finally(() =>
    spies.forEach((spy) => spy.mockRestore()),
  );
  return { code, ...said };
}

export const saying = (code, stream, text) => ({ code, [stream]: expect.stringMatching(text) });
