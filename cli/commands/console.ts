import { InvalidArgumentError, Option } from 'commander';
import { once } from 'node:events';
import { type Commands, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { Invocation } from '../invocation.ts';

const PORT = 7480;

interface ConsoleFlags {
  port?: number;
  passwordFile?: string;
  inContainer?: boolean;
}

function portOf(text: string): number {
  if (!/^\d{1,5}$/.test(text.trim()) || Number(text) > 65535) throw new InvalidArgumentError('Give 0 to 65535.');
  return Number(text);
}

async function serve(call: Invocation, flags: ConsoleFlags, files: string[]): Promise<number> {
  const { port = PORT, passwordFile, inContainer = false } = flags;
  const { passwordOf } = await import('../../console/password.ts');
  const { password, made } = await passwordOf({ file: passwordFile, env: process.env, required: inContainer });
  const { startConsole } = await import('../../console/server.ts');
  const { url, close } = await startConsole({
    files: call.flags.file ? [...files, call.flags.file] : files,
    port,
    inContainer,
    password,
    client: { env: process.env },
  });
  call.output.content(
    'Console',
    { url, password: made ? password : undefined },
    `The console is at ${url}\nSign in with your name and ${
      made ? `this password, which lasts until the console stops: ${password}` : 'your password.'
    }\n`,
  );
  if (!call.signal.aborted) await once(call.signal, 'abort');
  await close();
  return EXIT.done;
}

export function consoleCommands(commands: Commands): void {
  commands.add({
    usage: 'console [file...]',
    summary: 'Serve a web page of all clusters, operations and history',
    example: 'slipway console prod.yaml staging.yaml',
    options: [
      new Option('--port <port>', `on 127.0.0.1; 0 takes any free one (default: ${PORT})`).argParser(portOf),
      valueOption('--password-file <file>', 'the password (default: SLIPWAY_CONSOLE_PASSWORD, else a random one)'),
      new Option('--in-container', "listen on all of a container's interfaces; needs your own password"),
    ],
    longLived: true,
    run: serve,
  });
}
