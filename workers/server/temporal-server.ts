// A Temporal server that is ready to be used, whoever runs it.
import type { ConnectionOptions } from '@temporalio/client';
import type { Problem } from '../../cluster/problem.ts';

export interface TemporalServer {
  /** The same for as long as the server keeps its workflows. A team's server has to be asked for it. */
  id?: string;
  namespace: string;
  connection: { address: string; tls?: ConnectionOptions['tls']; apiKey?: string; metadata?: Record<string, string> };
  channelArgs?: ConnectionOptions['channelArgs'];
  /** What the user must be told of its start. */
  warning?: Problem;
  /** Brings a server that stopped answering back at the same address, where that is in this command's power. */
  revive(): Promise<void>;
  release(): Promise<void>;
}
