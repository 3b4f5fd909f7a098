// Image references, as container runtimes read them.
import type { Registry } from './sources.ts';

export interface ImageName {
  registry: string;
  repository: string;
  /** A digest if the reference has one, else a tag. */
  version: string;
  /** The name under which a runtime keeps it. */
  full: string;
}

const DOCKER_HUB = 'docker.io';
const PART = /^[a-z0-9]+(?:(?:\.|_|__|-+)[a-z0-9]+)*$/;
const REGISTRY = /^(?:[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?|\[[\da-f:]+\])(?::\d{1,5})?$/i;
const REFERENCE = /^([^@]+?)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[\da-f]{64}))?$/;

export const isRegistryName = (text: string) => REGISTRY.test(text);

export function parseImage(text: string): ImageName | undefined {
  const [, name = '', tag = 'latest', digest] = (text.length <= 512 ? REFERENCE.exec(text) : null) ?? [];
  const [first = '', ...rest] = name.split('/');
  const qualified = rest.length > 0 && (/[.:]/.test(first) || first === 'localhost');
  const registry = qualified && first !== `index.${DOCKER_HUB}` ? first : DOCKER_HUB;
  const parts = qualified ? rest : [first, ...rest];
  if (!isRegistryName(registry) || !parts.every((part) => PART.test(part))) return undefined;
  const repository = [...(registry === DOCKER_HUB && parts.length === 1 ? ['library'] : []), ...parts].join('/');
  const full = `${registry}/${repository}${digest === undefined ? `:${tag}` : `@${digest}`}`;
  return { registry, repository, version: digest ?? tag, full };
}

export const fullNameOf = (image: string) => parseImage(image)?.full ?? image;

/** The root of a registry's own API. */
export function apiRootOf({ name, plainHttp }: Pick<Registry, 'name' | 'plainHttp'>): string {
  return `${plainHttp ? 'http' : 'https'}://${name === DOCKER_HUB ? `registry-1.${DOCKER_HUB}` : name}/v2`;
}

export const hostOfUrl = (url: string) => url.split('/')[2] ?? '';

/** The entry that holds the CA and the login for this URL. */
export function registryAt(url: string, registries: Registry[] = []): Registry | undefined {
  const host = (each: string) => hostOfUrl(each).replace(/:443$/, '');
  return registries.find((registry) => host(apiRootOf(registry)) === host(url));
}
