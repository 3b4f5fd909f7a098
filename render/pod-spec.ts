// The part of a pod's spec that Slipway reads back, and that a patch must leave in working order.
import { z } from 'zod';

const probe = z
  .object({
    httpGet: z
      .object({
        host: z.string().optional(),
        port: z.union([z.number(), z.string()]),
        path: z.string().default('/'),
        scheme: z.enum(['HTTP', 'HTTPS']).default('HTTP'),
      })
      .optional(),
  })
  .nullish();

const container = z.object({
  name: z.string(),
  image: z.string({ error: "a container has no image; is its name spelled as the pod's own is?" }),
  command: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.string().optional() })).nullish(),
  ports: z.array(z.object({ name: z.string().optional(), containerPort: z.number() })).nullish(),
  readinessProbe: probe,
  livenessProbe: probe,
  startupProbe: probe,
});

export const podSpec = z.object({ containers: z.array(container).min(1) });
