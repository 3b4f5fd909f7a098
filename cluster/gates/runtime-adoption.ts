// What a containerd loses when Slipway's settings take the place of its own, and what it must not lose.
import { parse } from 'smol-toml';
import { canonical, isObject, type Json } from '../json.ts';
import type { ContainerdSetup } from '../preparation.ts';

/** The CRI's tables have other names in each format. */
const CRI = /^plugins\.(cri|io\.containerd\.(grpc\.v1\.cri|cri\.v1\.\w+))\./;
/** Slipway's own file sets these. Registries are judged by name. */
const REPLACED =
  /^(version|imports|cri\.(sandbox_image|pinned_images\.sandbox|restrict_oom_score_adj|cni\.bin_dirs?|registry\.(config_path|(mirrors|configs)\..*)|containerd\.runtimes\.runc\.(runtime_type|options\.SystemdCgroup)))$/;
/** Without these the host loses its images or containers, or some pods could not start again. */
const VITAL =
  /^(root|state|proxy_plugins\..*|cri\.(snapshotter|cni\.conf_dir|registry\.auths\..*|containerd\.(default_runtime_name|runtimes\.(?!runc\.).*)))$/;

function leaves(value: Json | undefined, path: string[]): [string, unknown][] {
  if (!isObject(value)) return [[path.join('.'), value]];
  return Object.entries(value).flatMap(([key, inner]) => leaves(inner, [...path, key]));
}

/** By a name that is the same in every format. Throws on what is not TOML. */
function settingsIn(...texts: string[]): Map<string, unknown> {
  const named = (key: string) => key.replace(CRI, 'cri.').replace('cri.containerd.snapshotter', 'cri.snapshotter');
  const all = texts.flatMap((text) => leaves(parse(text) as Json, []));
  return new Map(all.map(([key, value]) => [named(key), value]));
}

const isEmpty = (value: unknown) => !value || canonical(value) === '[]';

export interface Losses {
  /** Names only: a value may be a password. */
  vital: string[];
  other: string[];
  /** The registries that config.toml itself names, and the folders in which it looks for more. */
  registries: string[];
  registryFolders: string[];
}

/** What config.toml sets that is no default, and that neither Slipway's file nor a drop-in would set again. */
export function lossesOf(setup: ContainerdSetup, keptImports: string): Losses {
  const [own, defaults, kept] = [settingsIn(setup.config), settingsIn(setup.defaults), settingsIn(...setup.dropIns)];
  const isDefault = (key: string, value: unknown) =>
    defaults.has(key) ? canonical(defaults.get(key)) === canonical(value) : isEmpty(value);
  const dropped = [...own].flatMap(([key, value]) => (isDefault(key, value) || kept.has(key) ? [] : [key]));
  const lost = dropped.filter((key) => !REPLACED.test(key));
  const imports = [own.get('imports') ?? []].flat().filter((path) => path !== keptImports);
  const folders = own.get('cri.registry.config_path');
  const registryIn = (key: string) =>
    /^cri\.registry\.(?:mirrors|configs)\.(.+)\.(?:endpoint|(?:auth|tls)\.\w+)$/.exec(key)?.[1] ?? [];
  return {
    vital: [...(imports.length > 0 ? ['imports'] : []), ...lost.filter((key) => VITAL.test(key))],
    other: lost.filter((key) => !VITAL.test(key)),
    registries: [...new Set(dropped.flatMap(registryIn))],
    registryFolders: typeof folders === 'string' ? folders.split(':').filter(Boolean) : [],
  };
}
