import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** A folder for the clusters that are created in this run. */
export default async function setup(project) {
  const folder = await mkdtemp(join(tmpdir(), 'slipway-worlds-'));
  project.provide('worlds', folder);
  return () => rm(folder, { recursive: true });
}
