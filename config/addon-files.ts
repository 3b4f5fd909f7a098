// An addon's files on this machine. Reading the cluster file and applying it share this, so their digests can be compared.
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { type Addon, type ChartAddon, isLocalChart, type ManifestAddon } from '../cluster/addons.ts';
import { canonical } from '../cluster/json.ts';
import { messageOf } from '../cluster/problem.ts';
import { Place } from './diagnostic.ts';
import { LIMITS } from './limits.ts';
import { ADDON_FILE, type Manifest, readManifests } from './manifests.ts';
import { readYaml } from './yaml.ts';

const sha256 = (data: string | Buffer) => createHash('sha256').update(data).digest('hex');

/** Counts what one addon takes, and throws before it reads past a limit. */
class Reader {
  #entries = 0;
  #bytes = 0;

  /** A file itself, or all files under a folder in the order of their names. Links are followed. */
  filesAt(path: string, skips: (name: string) => boolean): string[] {
    if (++this.#entries > LIMITS.addonFiles) throw new Error(`an addon has at most ${LIMITS.addonFiles} files`);
    if (!statSync(path).isDirectory()) return [path];
    const names = readdirSync(path).filter((name) => !skips(name));
    return names.sort().flatMap((name) => this.filesAt(join(path, name), skips));
  }

  bytes(path: string): Buffer {
    const found = statSync(path);
    if (!found.isFile()) throw new Error(`${path} is not a file`);
    this.#bytes += found.size;
    if (this.#bytes > LIMITS.addonBytes) throw new Error(`an addon has at most ${LIMITS.addonBytes / 2 ** 20} MiB`);
    return readFileSync(path);
  }

  text(file: Place): string {
    const bytes = this.bytes(file.file);
    try {
      return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
    } catch {
      file.error('The file is not UTF-8 text.', 'Save it as UTF-8.');
      return '';
    }
  }
}

function manifestsOf(addon: ManifestAddon, place: Place): Manifest[] {
  const reader = new Reader();
  const errors = place.report.errors.length;
  const files = addon.manifests.flatMap((given) =>
    reader
      .filesAt(given, (name) => name.startsWith('.'))
      .filter((path) => path === given || /\.(ya?ml|json)$/i.test(path)),
  );
  const manifests = [...new Set(files)].flatMap((path) => {
    const file = new Place(place.report, path);
    return readManifests(reader.text(file), file);
  });
  // A checkout that lacks its files must not read as the wish to delete everything.
  if (manifests.length === 0 && place.report.errors.length === errors) {
    const fix = 'Only .yaml, .yml and .json files in a folder are read. To delete its objects, remove the addon.';
    place.at('manifests').error('These manifests hold no object.', fix);
  }
  return manifests;
}

function chartContent(addon: ChartAddon, place: Place): unknown {
  const reader = new Reader();
  const { chart, repo, version, values } = addon;
  const valuesFiles = addon.valuesFiles.map((path) => {
    const file = new Place(place.report, path);
    const text = reader.text(file);
    for (const { type, position } of readYaml(text, file, ADDON_FILE) ?? []) {
      if (type !== 'map') new Place(place.report, path, position).error('Values are a map.', 'Write key: value lines.');
    }
    return text;
  });
  if (!isLocalChart(addon)) return { chart, repo, version, values, valuesFiles };
  if (statSync(chart).isDirectory() && !existsSync(join(chart, 'Chart.yaml'))) {
    place.at('chart').error('This folder has no Chart.yaml.', "Name the chart's own folder, or use manifests.");
    return undefined;
  }
  const files = reader.filesAt(chart, (name) => name === '.git');
  return { files: files.map((path) => [relative(chart, path), sha256(reader.bytes(path))]), values, valuesFiles };
}

/** Reports what is wrong at `place`, or at the line of the file that it is in. */
export function readAddon(addon: Addon, place: Place): { digest: string; manifests: Manifest[] } {
  try {
    const manifests = 'chart' in addon ? [] : manifestsOf(addon, place);
    const content = 'chart' in addon ? chartContent(addon, place) : manifests.map(({ object }) => object);
    return { digest: sha256(canonical([content])), manifests };
  } catch (error) {
    place.error(
      `Its files cannot be read: ${messageOf(error)}.`,
      'Check the paths; a relative one starts at the file that has it. A chart in a repository needs repo and version.',
    );
    return { digest: '', manifests: [] };
  }
}
