// Scripts with which a person runs `slipway` and `kubectl` against a lab that is up.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Hub } from '../lab/hub.ts';
import type { Lab } from '../lab/index.ts';
import { labFolder } from '../lab/registry.ts';
import { kubernetesBin } from '../lab/tools.ts';
import { operatorEnvironment } from './operator.ts';
import type { Programs } from './program.ts';

const PROXIES = ['http_proxy', 'https_proxy', 'all_proxy'].flatMap((name) => [name, name.toUpperCase()]);

export const quoted = (word: string) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

export const kubeconfigOf = (lab: Lab) => join(lab.dir, 'admin.conf');

/** `slipway` runs in the lab's scratch folder, where it finds cluster.yaml. */
export async function writeWrappers(lab: Lab, programs: Programs): Promise<{ slipway: string; kubectl: string }> {
  async function write(name: string, env: NodeJS.ProcessEnv, argv: string[], cwd = '.'): Promise<string> {
    const entries = Object.entries(env);
    const unset = [...PROXIES, ...entries.filter(([, value]) => value === undefined).map(([key]) => key)];
    const set = entries.filter(([, value]) => value !== undefined).map(([key, value]) => `${key}=${value}`);
    const inHub = ['nsenter', ...new Hub(labFolder(lab.name)).enter(...argv)];
    const words = ['env', ...unset.flatMap((key) => ['-u', key]), ...set, ...inHub];
    const path = join(lab.dir, name);
    await writeFile(path, `#!/bin/sh\ncd ${quoted(cwd)} && exec ${words.map(quoted).join(' ')} "$@"\n`, {
      mode: 0o755,
    });
    return path;
  }

  const operator = operatorEnvironment(lab, programs, join(lab.dir, 'home'));
  const client = { KUBECONFIG: kubeconfigOf(lab), KUBECACHEDIR: join(lab.dir, 'kubectl-cache') };
  return {
    slipway: await write('slipway', operator, [process.execPath, programs.slipway], lab.dir),
    kubectl: await write('kubectl', client, [join(await kubernetesBin('1.33.4'), 'kubectl')]),
  };
}
