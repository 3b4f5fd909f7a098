// Fenced changes to a fake machine.
import { buffer } from 'node:stream/consumers';
import type { Changes, FencingToken, FileToWrite } from '../../access/host.ts';
import { FENCE } from '../../cluster/paths.ts';
import { Failure } from '../../cluster/problem.ts';
import { type Machine, sha256 } from './machine.ts';

export function changesOn(machine: Machine, token: FencingToken): Changes {
  const { world } = machine;

  /** The disk, once the token has passed. */
  function fenced() {
    const seen = JSON.parse(machine.disk.text(FENCE) ?? JSON.stringify(token));
    if ((seen.epoch - token.epoch || seen.attempt - token.attempt) > 0) {
      const [kind, later] =
        seen.epoch > token.epoch ? (['held', 'operation'] as const) : (['transient', 'attempt'] as const);
      const reason = `A later ${later} has taken over ${machine.address}.`;
      throw new Failure(kind, { name: 'Fenced', host: machine.address, reason, remedy: 'Let it finish.' });
    }
    machine.disk.write(FENCE, `${JSON.stringify({ format: 1, ...token })}\n`, 0o600);
    return machine.disk;
  }

  function write({ path, content, mode }: FileToWrite): void {
    const disk = fenced();
    world.invariants.writing(machine, path, content);
    disk.write(path, content, mode);
  }

  return {
    assert: async () => void fenced(),
    write: async (files) => files.forEach(write),
    async swap(file, expected) {
      if (fenced().text(file.path) !== expected) return false;
      write(file);
      return true;
    },
    async upload(file, content) {
      fenced();
      const bytes = await buffer(content);
      if (file.sha256 !== undefined && file.sha256 !== sha256(bytes)) throw new Error(`${file.path}: wrong checksum`);
      fenced().write(file.path, bytes, file.mode);
    },
    async deliver({ path, mode }, content) {
      fenced();
      const bytes = await buffer(content.open());
      if (content.sha256 !== sha256(bytes)) throw new Error(`${path}: wrong checksum`);
      fenced().write(path, bytes, mode);
    },
    unpack: () => Promise.reject(new Error('A fake host has no tar.')),
    copy: async (from, to, mode) => fenced().write(to, machine.disk.existing(from).bytes, mode),
    move: async (from, to) => fenced().move(from, to),
    link: async (path, target) => fenced().put(path, { target }),
    folder: async (path) => fenced().folder(path),
    remove: async (paths) => paths.forEach((path) => fenced().remove(path)),
    async service(unit, action) {
      fenced();
      machine[action](unit);
    },
    async pause(unit) {
      fenced();
      machine.pause(unit);
    },
    async script(text, env) {
      fenced();
      const script = text.replace(/\$(SLIPWAY_\w+)/g, (_, name) => env[name] ?? '');
      world.note(machine.name, 'script', script);
      return world.failingScripts.has(script)
        ? { code: 1, output: `${script}: not yet\n${world.scriptOutput}` }
        : { code: 0, output: '' };
    },
    async wipe({ units, files, folders, keep = [], ifEmpty = [] }) {
      const disk = fenced();
      const { store } = world;
      if (store && machine.kubelet) {
        world.invariants.podsDying(store, store.list('Pod', { fields: `spec.nodeName=${machine.kubelet.name}` }));
      }
      for (const unit of units) {
        machine.stop(unit);
        machine.units.delete(unit);
      }
      for (const pod of machine.pods.byName.values()) machine.pods.remove(pod);
      machine.routed = undefined;
      const kept = [...disk.entries].filter(([path]) => keep.some((each) => `${path}/`.startsWith(`${each}/`)));
      for (const path of [...files, ...folders]) disk.remove(path);
      for (const [path, entry] of kept) disk.put(path, entry);
      for (const path of ifEmpty) if (disk.list(path).length === 0) disk.remove(path);
      world.note(machine.name, 'wipe');
    },
  };
}
