export { addonKey, signAddonKey } from './connection.ts';
export { inspectAddons } from './inspect.ts';
export { installAddon } from './install.ts';
export { ownsAddons } from './inventory.ts';
export { pruneAddons } from './prune.ts';
export { awaitPodNetwork } from './readiness.ts';
export { approveServing, inspectServing } from './serving.ts';
