import { Readable } from 'node:stream';
import type { S3Store } from '../../cluster/upkeep.ts';
import { readSecret } from '../secret.ts';
import type { Store } from './store.ts';

/** The least that S3 takes, so at most 48 GiB in its 10,000 parts. */
const PART_BYTES = 5 * 2 ** 20;

export async function s3Store({
  bucket: Bucket,
  prefix: Prefix,
  endpoint,
  region,
  credentials,
}: S3Store): Promise<Store> {
  // The notice is about later releases of the SDK than the one that package.json pins.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  const [s3, { Upload }] = await Promise.all([import('@aws-sdk/client-s3'), import('@aws-sdk/lib-storage')]);
  const client = new s3.S3Client({
    endpoint,
    // Another maker's server has no name for each bucket, and mostly no regions.
    ...(endpoint === undefined ? { region } : { region: region ?? 'us-east-1', forcePathStyle: true }),
    followRegionRedirects: true,
    credentials: credentials && {
      accessKeyId: await readSecret(credentials.accessKeyId),
      secretAccessKey: await readSecret(credentials.secretAccessKey),
    },
    // Some of those refuse the newer checksums. A backup is read back and compared in any case.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    requestHandler: { connectionTimeout: 10_000, socketTimeout: 60_000 },
  });
  const placeOf = (name: string) => ({ Bucket, Key: Prefix + name });
  return {
    async names() {
      const names: string[] = [];
      for await (const { Contents = [] } of s3.paginateListObjectsV2({ client }, { Bucket, Prefix, Delimiter: '/' }))
        names.push(...Contents.map(({ Key = '' }) => Key.slice(Prefix.length)));
      return names;
    },
    async put(name, Body) {
      await new Upload({ client, params: { ...placeOf(name), Body }, partSize: PART_BYTES, queueSize: 1 }).done();
    },
    async get(name) {
      const { Body } = await client.send(new s3.GetObjectCommand(placeOf(name)));
      if (Body instanceof Readable) return Body;
      throw new Error(`${name} has no content.`);
    },
    async remove(name) {
      await client.send(new s3.DeleteObjectCommand(placeOf(name)));
    },
    close: () => client.destroy(),
  };
}
