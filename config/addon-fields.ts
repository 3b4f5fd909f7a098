// `addons:` as people write it.
import { z } from 'zod';
import { shapeFixes } from './conform.ts';
import * as is from './formats.ts';

export const URL_LIKE = /^[a-z][a-z\d+.-]*:\/\//i;

const label = (what: string, longest: number) =>
  is.matching(
    what,
    `Use up to ${longest} lower-case letters, digits and "-".`,
    new RegExp(`^[a-z0-9]([a-z0-9-]{0,${longest - 2}}[a-z0-9])?$`),
  );

export const path = is.format('a path on this machine', 'Download it, and give its path from this file.', (text) =>
  /^\P{C}+$/u.test(text) && !URL_LIKE.test(text) ? text : undefined,
);

const paths = z.union([path, z.array(path)]);

const entry = z.strictObject({
  name: label('an addon name', 53).describe("For a chart, also the release's name."),
  ...is.section({
    manifests: paths.describe('Files and folders of YAML or JSON.'),
    chart: is.localPath.describe('A folder or archive, an oci:// address, or with repo a name.'),
    repo: is
      .matching('the address of a chart repository', 'Write https://HOST/PATH, with no login.', /^https?:\/\/[^\s@]+$/)
      .describe('A chart repository.'),
    version: is
      .matching('an exact version', 'Give all three numbers, such as 1.18.2.', /^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$/)
      .describe('Of a chart in a repository or registry.'),
    namespace: label('a namespace', 63).describe("The release's, or that of objects that name none. Default: default."),
    values: z.json().describe("The chart's values. They override valuesFiles, and must hold no secret."),
    valuesFiles: paths.describe('Files of values; later ones win.'),
    adopt: is.flag.describe('Take over a release of this name that Slipway did not install.'),
    wait: is.flag.describe('Wait until its workloads are ready. Default: true.'),
    timeout: is.seconds.describe('For each wait. Default: 5m.'),
  }).shape,
});

export type Entry = z.output<typeof entry>;

export const addons = z.array(entry).describe('Manifests and Helm charts, installed in this order.');
shapeFixes.add(addons, { fix: 'Write a list, each item with "- name: NAME" and manifests or chart.' });
