// Pulls images as the OCI distribution specification describes, and packs each as an archive that a runtime imports.
import { createHash } from 'node:crypto';
import type { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { z } from 'zod';
import { apiRootOf, type ImageName, parseImage, registryAt } from '../../cluster/image.ts';
import { Failure } from '../../cluster/problem.ts';
import { type Member, tarOf } from '../tar.ts';
import { download, mismatch } from './cache.ts';
import { type WebResponse, artifactFailure, basicAuthorization, get, type Egress, shown, smallBody } from './web.ts';

const ACCEPT = [
  'application/vnd.oci.image.index.v1+json',
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
  'application/vnd.docker.distribution.manifest.v2+json',
].join(', ');
const REMEDY = "Check the image's name, and the registry's username and password under `registries`.";

const descriptor = z.object({ digest: z.string().regex(/^sha256:[\da-f]{64}$/) });
const platform = z.object({ os: z.string(), architecture: z.string() });
const manifestSchema = z.union([
  z.object({ manifests: z.array(descriptor.extend({ platform: platform.optional() })) }),
  z.object({ config: descriptor, layers: z.array(descriptor) }),
]);
const tokenSchema = z.union([z.object({ token: z.string().min(1) }), z.object({ access_token: z.string() })]);

const blobName = (digest: string) => `blobs/${digest.replace(':', '/')}`;

function parsed<T>(schema: z.ZodType<T>, bytes: Buffer, what: string): T {
  try {
    return schema.parse(JSON.parse(bytes.toString()));
  } catch {
    throw artifactFailure(
      'refused',
      `${what} cannot be read.`,
      'Check that this is a registry of OCI or Docker images.',
    );
  }
}

/** One repository at one registry or mirror. */
class Repository {
  #authorization?: string;

  constructor(
    readonly root: string,
    readonly image: ImageName,
    readonly route: Egress,
  ) {}

  urlOf(kind: 'manifests' | 'blobs', reference: string): URL {
    const url = new URL(`${this.root}/${this.image.repository}/${kind}/${reference}`);
    // A mirror of several registries learns from this which one is meant.
    if (!this.root.endsWith(apiRootOf({ name: this.image.registry }).slice('https'.length))) {
      url.searchParams.set('ns', this.image.registry);
    }
    return url;
  }

  /** A token may expire at any time, so every request answers a challenge once. */
  async get(url: URL, headers: Record<string, string>): Promise<WebResponse> {
    const send = () =>
      get(url, { ...headers, ...(this.#authorization && { authorization: this.#authorization }) }, this.route);
    const answer = await send();
    if (answer.status !== 401) return answer;
    await answer.close();
    this.#authorization = await this.#answer(answer.header('www-authenticate') ?? '');
    return send();
  }

  async #answer(challenge: string): Promise<string | undefined> {
    const login = registryAt(this.root, this.route.registries)?.login;
    const basic = login && (await basicAuthorization(login));
    const field = (name: string) => new RegExp(`\\b${name}="([^"]*)"`, 'i').exec(challenge)?.[1];
    const realm = field('realm') ?? '';
    if (!/^bearer /i.test(challenge) || !URL.canParse(realm)) return basic;
    const url = new URL(realm);
    if (basic && this.root.startsWith('https:') && url.protocol !== 'https:') {
      throw artifactFailure(
        'refused',
        `${this.root} wants the password sent to ${shown(url)}.`,
        'Give that service TLS.',
      );
    }
    const service = field('service');
    if (service) url.searchParams.set('service', service);
    url.searchParams.set('scope', field('scope') ?? `repository:${this.image.repository}:pull`);
    const body = await smallBody(url, await get(url, basic ? { authorization: basic } : {}, this.route), REMEDY);
    const reply = parsed(tokenSchema, body, `The token from ${shown(url)}`);
    return `Bearer ${'token' in reply ? reply.token : reply.access_token}`;
  }

  async manifest(reference: string) {
    const url = this.urlOf('manifests', reference);
    const answer = await this.get(url, { accept: ACCEPT });
    const bytes = await smallBody(url, answer, REMEDY);
    const digest = `sha256:${createHash('sha256').update(bytes).digest('hex')}`;
    if (reference.includes(':') && digest !== reference) throw mismatch(shown(url), digest, reference);
    const [mediaType] = (answer.header('content-type') ?? '').split(';');
    const content = parsed(manifestSchema, bytes, `The manifest at ${shown(url)}`);
    return { bytes, content, descriptor: { mediaType, digest, size: bytes.length } };
  }
}

async function membersFrom(repository: Repository, arch: string, cache: string): Promise<Member[]> {
  const { full, version } = repository.image;
  const fits = (given?: z.output<typeof platform>) => given?.os === 'linux' && given.architecture === arch;
  const lacking = artifactFailure(
    'refused',
    `${full} is not built for linux/${arch}.`,
    'Choose another image, or --arch.',
  );
  const top = await repository.manifest(version);
  let own = top;
  if ('manifests' in top.content) {
    const chosen = top.content.manifests.find((each) => fits(each.platform));
    if (!chosen) throw lacking;
    own = await repository.manifest(chosen.digest);
  }
  if ('manifests' in own.content) throw lacking;

  const members: Member[] = [];
  const { config, layers } = own.content;
  for (const digest of new Set([config, ...layers].map((each) => each.digest))) {
    const url = repository.urlOf('blobs', digest);
    const ask = (headers: Record<string, string>) => repository.get(url, headers);
    const content = await download(cache, { url, sha256: digest.slice(-64), ask, remedy: REMEDY });
    if (digest === config.digest && !fits(parsed(platform, await buffer(content.open()), `The config of ${full}`))) {
      throw lacking;
    }
    members.push({ name: blobName(digest), content });
  }
  // A reference by digest must resolve to that very digest, even where it is a list of all platforms.
  const root = version.includes(':') ? top : own;
  const annotations = { 'io.containerd.image.name': full, 'org.opencontainers.image.ref.name': full };
  const json = (value: object) => Buffer.from(JSON.stringify(value));
  return [
    { name: 'oci-layout', content: json({ imageLayoutVersion: '1.0.0' }) },
    { name: 'index.json', content: json({ schemaVersion: 2, manifests: [{ ...root.descriptor, annotations }] }) },
    ...[...new Set([root, own])].map((each) => ({ name: blobName(each.descriptor.digest), content: each.bytes })),
    ...members,
  ];
}

/** Fills the cache from the first mirror that has the image, else from its registry. The result opens the archive. */
export async function pullImage(
  reference: string,
  arch: string,
  cache: string,
  route: Egress,
): Promise<() => Readable> {
  const image = parseImage(reference);
  if (!image) throw artifactFailure('refused', `${reference} is no image reference.`, 'Check imageRepository.');
  const registry = route.registries?.find(({ name }) => name === image.registry) ?? {
    name: image.registry,
    mirrors: [],
  };
  const failures: Failure[] = [];
  for (const root of [...registry.mirrors, apiRootOf(registry)]) {
    try {
      const members = await membersFrom(new Repository(root, image, route), arch, cache);
      return () => tarOf(members);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      failures.push(error);
    }
  }
  throw new Failure(failures[0]?.kind ?? 'transient', ...failures.flatMap(({ problems }) => problems));
}
