// Reads a fleet's file, and finds the cluster files of its waves.
import { existsSync, realpathSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, resolve } from 'node:path';
import { globSync } from 'tinyglobby';
import type { Fleet } from '../cluster/fleet.ts';
import { fleetDocument } from './cluster-document.ts';
import { conform } from './conform.ts';
import { Place, quoted, Report } from './diagnostic.ts';
import { FLEET_SCHEMAS, identify } from './documents.ts';
import { treesIn } from './load.ts';

const MOST_CLUSTERS = 500;

function filesOf(pattern: string, place: Place): string[] {
  const path = resolve(dirname(place.file), pattern.replace(/^~(?=\/)/, homedir()));
  if (existsSync(path) && statSync(path).isFile()) return [path];
  const options = { cwd: dirname(resolve(place.file)), absolute: true, expandDirectories: false };
  const files = globSync(pattern.replace(/^~(?=\/)/, homedir()), options).sort();
  // Such as `*.yaml`, beside this file.
  const others = files.filter((file) => file !== resolve(place.file));
  if (others.length === 0)
    place.error(
      `No file matches ${quoted(pattern)}.`,
      'Give a file or a pattern such as dev/*.yaml. A relative one starts at this file.',
    );
  return others;
}

/** It does not read the clusters' files, so that a broken one hides no other. Throws `InvalidFile`. */
export function loadFleet(path: string): Fleet {
  const report = new Report();
  const file = new Place(report, path);
  const [tree, ...more] = treesIn(path, file);
  if (more.length > 0)
    file.error('A fleet is one document, in a file of its own.', 'Move the others to a cluster file or a layer.');
  report.settle();
  const typed = tree && identify(tree, file, FLEET_SCHEMAS);
  const value =
    typed && conform(fleetDocument, typed.body, typed.place, { blankIsUnset: false, adviceOn: () => undefined });
  if (!tree) file.error('The file is empty.', 'Write a Fleet document.');
  report.settle();
  if (!typed || !value) throw new Error(`${path} was accepted without a Fleet document`);
  const owners = new Map<string, string>();
  const waves = value.waves.map(({ clusters, soak = 0, ...wave }, index) => {
    const place = typed.place.at('waves', index);
    if (value.waves.findIndex(({ name }) => name === wave.name) < index)
      place.at('name').error(`There are two waves called ${wave.name}.`, 'Rename one.');
    if (clusters.length === 0) place.at('clusters').error('The wave has no cluster.', 'List one, or remove the wave.');
    const files = [...new Set(clusters.flatMap((pattern, at) => filesOf(pattern, place.at('clusters', at))))];
    for (const each of files) {
      const owner = owners.get(realpathSync(each));
      if (owner)
        place
          .at('clusters')
          .error(`${each} is in the wave ${owner} already.`, 'A cluster has one wave. Narrow the pattern.');
      owners.set(realpathSync(each), wave.name);
    }
    return { ...wave, soakSeconds: soak, files };
  });
  if (waves.length === 0)
    typed.place.at('waves').error('The fleet has no wave.', 'List one, with a name and clusters.');
  if (owners.size > MOST_CLUSTERS)
    typed.place
      .at('waves')
      .error(`There are ${owners.size} clusters, and the limit is ${MOST_CLUSTERS}.`, 'Split the fleet.');
  report.settle();
  return { name: value.name, waves };
}
