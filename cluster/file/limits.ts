// Input past any of these is refused before it costs time or memory.
export const LIMITS = {
  /** For the cluster file, and for each patch file. */
  fileBytes: 1024 * 1024,
  hosts: 2000,
  aliases: 5000,
  /** Values in a file once its aliases are expanded. */
  values: 200_000,
  depth: 64,
  patchFiles: 100,
  /** The parsed cluster travels in one Temporal payload, which holds 2 MiB. */
  specBytes: 1.5 * 1024 * 1024,
};
