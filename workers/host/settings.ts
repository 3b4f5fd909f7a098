// All that a host worker holds: who it is, its key, and how it reaches Temporal.
import { z } from 'zod';

/** Certificates and keys are PEM. */
export const hostTemporal = z.object({
  address: z.string(),
  namespace: z.string(),
  apiKey: z.string().optional(),
  tls: z
    .object({
      serverName: z.string().optional(),
      ca: z.string().optional(),
      client: z.object({ cert: z.string(), key: z.string() }).optional(),
    })
    .optional(),
});

export const hostSettings = z.object({
  format: z.literal(1),
  address: z.string(),
  queue: z.string(),
  key: z.object({ id: z.string(), secret: z.base64() }),
  temporal: hostTemporal,
});

export type HostTemporal = z.output<typeof hostTemporal>;
export type HostSettings = z.output<typeof hostSettings>;

/** Undefined if it is damaged or of a newer format. No error may quote it. */
export function hostSettingsIn(text: string): HostSettings | undefined {
  try {
    return hostSettings.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
