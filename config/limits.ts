// Input past any of these is refused before it costs time or memory.
export const LIMITS = {
  /** For the cluster file, and for each patch file. */
  fileBytes: 1024 * 1024,
  /** Files that one cluster file extends, in all and one through another. */
  layers: 32,
  layerDepth: 8,
  /** A host's managed files travel to it in one Temporal payload. */
  managedFiles: 100,
  managedFileBytes: 256 * 1024,
  managedBytes: 512 * 1024,
  hosts: 5000,
  aliases: 5000,
  /** Values in a file once its aliases are expanded. */
  values: 200_000,
  depth: 64,
  patchFiles: 100,
  /** The parsed cluster travels twice in one Temporal payload, which holds 2 MiB once deflated. */
  specBytes: 12 * 1024 * 1024,
  deflatedSpecBytes: 768 * 1024,
  /** For the files of one addon together. */
  addonBytes: 32 * 1024 * 1024,
  addonFiles: 5000,
  /** Values in one of an addon's files. */
  addonValues: 2_000_000,
  /** In all manifests together. A plan names each, and travels in the same payload. */
  addonObjects: 2000,
};
