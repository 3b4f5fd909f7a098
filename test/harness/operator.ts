import { existsSync } from 'node:fs';
import { rename } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isAlive, recordedServer } from '../../workers/server/dev-server.ts';
import type { Lab } from '../lab/index.ts';
import { Command } from './command.ts';
import type { Log } from './log.ts';
import type { Programs } from './program.ts';

/** Keeps the developer's own Temporal server, SSH agent and known_hosts out of the lab. Undefined means unset. */
export function operatorEnvironment(lab: Lab, programs: Programs, home: string): NodeJS.ProcessEnv {
  const unset = Object.keys(process.env).filter((name) => /^(TEMPORAL_|SLIPWAY_|SSH_AUTH_SOCK$)/.test(name));
  return {
    ...Object.fromEntries(unset.map((name) => [name, undefined])),
    HOME: lab.dir,
    SLIPWAY_HOME: home,
    SLIPWAY_TEMPORAL_BIN: programs.temporal,
  };
}

/** Someone who runs Slipway in the lab's hub, with a home folder and an embedded Temporal server of their own. */
export class Operator {
  readonly home: string;
  /** What the forgotten homes held, kept where Slipway does not look so that it can still be searched. */
  readonly lostHomes: string[] = [];
  readonly commands: Command[] = [];
  /** More settings for the commands started from now on, such as those of a team's server. */
  env: NodeJS.ProcessEnv = {};

  constructor(
    private readonly lab: Lab,
    private readonly programs: Programs,
    private readonly log: Log,
    name = 'home',
  ) {
    this.home = join(lab.dir, name);
  }

  start(...args: string[]): Command {
    const { lab, programs, home } = this;
    const env = { ...operatorEnvironment(lab, programs, home), ...this.env };
    const child = lab.spawn(process.execPath, [programs.slipway, ...args], { cwd: lab.dir, env });
    const words = args.map((arg) => (arg.startsWith(lab.dir) ? basename(arg) : arg));
    const command = new Command(['slipway', ...words].join(' '), child, this.log);
    this.commands.push(command);
    return command;
  }

  /** Returns the output of a command that must succeed. */
  run(...args: string[]): Promise<string> {
    return this.start(...args).exits(0);
  }

  async killCommands(): Promise<void> {
    await Promise.all(this.commands.map((command) => command.kill()));
  }

  /** `kill -9` of the embedded server. False if none was running. */
  async killServer(): Promise<boolean> {
    const server = await recordedServer(join(this.home, 'temporal'));
    if (!server || !(await isAlive(server))) return false;
    process.kill(server.pid, 'SIGKILL');
    while (await isAlive(server)) await sleep(10);
    return true;
  }

  /** The commands go first, or they would start the server again. Returns whether there was a server to kill. */
  async crash(): Promise<boolean> {
    await this.killCommands();
    return this.killServer();
  }

  /** As if the laptop were lost. */
  async forgetHome(): Promise<void> {
    await this.crash();
    if (!existsSync(this.home)) return;
    const lost = `${this.home}-lost-${this.lostHomes.length + 1}`;
    await rename(this.home, lost);
    this.lostHomes.push(lost);
  }
}
