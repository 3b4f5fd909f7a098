// Chooses the Temporal server: the team's if TEMPORAL_* names one, else the embedded one.
import { z } from 'zod';
import type { Env } from '../../cluster/env.ts';
import { Failure, messageOf, refusal } from '../../cluster/problem.ts';
import { homeOf } from '../home/home.ts';
import { hasDatabase, useEmbedded } from './embedded.ts';
import type { TemporalServer } from './temporal-server.ts';

/** Other TEMPORAL_ variables, such as TEMPORAL_DEBUG, say nothing of a server. */
const NAMES_A_SERVER = /^TEMPORAL_(ADDRESS|NAMESPACE|API_KEY|PROFILE|CONFIG_FILE|TLS|TLS_.+|GRPC_META_.+)$/;

function teamSettings(env: Env): [string, string][] {
  return Object.entries(env).flatMap<[string, string]>(([name, value]) =>
    value?.trim() && NAMES_A_SERVER.test(name) ? [[name, value.trim()]] : [],
  );
}

function forbidsEmbedded(env: Env): boolean {
  const setting = z.stringbool().safeParse(env.SLIPWAY_NO_EMBEDDED?.trim() || 'false');
  if (setting.success) return setting.data;
  const reason = `SLIPWAY_NO_EMBEDDED is ${JSON.stringify(env.SLIPWAY_NO_EMBEDDED)}, which is neither true nor false.`;
  throw new Failure('refused', { name: 'TemporalSettings', reason, remedy: 'Set it to 1 or 0.' });
}

export const namesAServer = (env: Env) => teamSettings(env).length > 0;

/** False when no operation can have run yet, so that there is no point in starting a server to ask. */
export function hasHistory(env: Env): boolean {
  return teamSettings(env).length > 0 || forbidsEmbedded(env) || hasDatabase(homeOf(env));
}

async function useTeamServer(settings: [string, string][]): Promise<TemporalServer> {
  const { loadClientConfigProfile, toClientOptions } = await import('@temporalio/envconfig');
  try {
    const profile = loadClientConfigProfile({ overrideEnvVars: Object.fromEntries(settings) });
    const { address, apiKey, grpcMeta: metadata, namespace = 'default' } = profile;
    if (!address) throw new Error('they give no address');
    const connection = { address, apiKey, metadata, tls: toClientOptions(profile).connectionOptions.tls };
    const nothing = () => Promise.resolve();
    return { namespace, connection, revive: nothing, release: nothing };
  } catch (error) {
    // After its first line, a TOML error quotes the file, which may hold an API key.
    const [cause = ''] = messageOf(error).split('\n');
    throw new Failure('refused', {
      name: 'TemporalSettings',
      reason: `Cannot use the Temporal settings (${settings.map(([name]) => name).join(', ')}): ${cause}`,
      remedy:
        'Correct them, with the server in TEMPORAL_ADDRESS as host:port, or unset them to use the embedded server.',
    });
  }
}

/** `meanwhile` is slow work to get done while an embedded server starts. */
export async function useServer(env: Env, meanwhile?: () => Promise<unknown>): Promise<TemporalServer> {
  const settings = teamSettings(env);
  if (settings.length > 0) return useTeamServer(settings);
  if (!forbidsEmbedded(env)) return useEmbedded(homeOf(env), env, meanwhile);
  throw new Failure('refused', {
    name: 'TemporalSettings',
    reason: 'SLIPWAY_NO_EMBEDDED forbids the embedded Temporal server, and no other is set.',
    remedy: "Set TEMPORAL_ADDRESS to your team's server, as host:port.",
  });
}

export function sharedServer(env: Env): Promise<TemporalServer> {
  if (namesAServer(env)) return useServer(env);
  return Promise.reject(
    refusal(
      'HostWorker',
      'A host with `via: worker` needs a Temporal server that it can reach, and the embedded one is on loopback.',
      "Name your team's server in TEMPORAL_ADDRESS, or use `via: ssh`.",
    ),
  );
}
