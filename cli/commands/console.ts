import { once } from 'node:events';
import { InvalidArgumentError, Option } from 'commander';
import type { OidcFlags } from '../../console/oidc-options.ts';
import { type Commands, listOption, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { Invocation } from '../invocation.ts';

const PORT = 7480;

interface ConsoleFlags extends OidcFlags {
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
  const oidc = (await import('../../console/oidc-options.ts')).oidcOptionsOf(flags, process.env);
  const own = oidc ? undefined : await passwordOf({ file: passwordFile, env: process.env, required: inContainer });
  const password = own?.made ? own.password : undefined;
  const { startConsole } = await import('../../console/server.ts');
  const { url, close } = await startConsole({
    files: call.flags.file ? [...files, call.flags.file] : files,
    port,
    inContainer,
    password: own?.password,
    oidc,
    client: { env: process.env },
  });
  const how = oidc
    ? `People reach it at ${oidc.url.href} and sign in at ${oidc.issuer.href}`
    : `Sign in with your name and ${password ? `this password, which lasts until the console stops: ${password}` : 'your password.'}`;
  call.output.content('Console', { url, password }, `The console is at ${url}\n${how}\n`);
  if (!call.signal.aborted) await once(call.signal, 'abort');
  await close();
  return EXIT.done;
}

export function consoleCommands(commands: Commands): void {
  commands.add({
    usage: 'console [file...]',
    summary: 'Serve a web page of fleets, clusters, operations and history',
    example: 'slipway console prod.yaml staging.yaml',
    options: [
      new Option('--port <port>', `on 127.0.0.1; 0 takes any free one (default: ${PORT})`).argParser(portOf),
      valueOption('--password-file <file>', 'the password (default: SLIPWAY_CONSOLE_PASSWORD, else a random one)'),
      new Option('--in-container', "listen on all of a container's interfaces; needs your own password, or OIDC"),
      valueOption('--oidc-issuer <url>', 'sign people in there, in place of the password').conflicts('passwordFile'),
      valueOption('--oidc-client-id <id>', 'its secret is in SLIPWAY_OIDC_CLIENT_SECRET'),
      valueOption('--url <url>', "where people's browsers reach the console; the redirect URI is its /callback"),
      listOption('--operators <names>', 'groups and verified e-mail addresses that may start and steer'),
      listOption('--viewers <names>', 'those that may only look'),
      valueOption('--oidc-groups-claim <claim>', 'the claim that lists groups (default: groups)'),
      listOption('--oidc-scopes <scopes>', 'to ask for beside openid (default: email,profile)'),
    ],
    longLived: true,
    run: serve,
  });
}
