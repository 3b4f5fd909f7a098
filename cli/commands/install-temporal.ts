import { type Commands, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';

export function installTemporalCommand(commands: Commands): void {
  commands.add<{ from?: string }>({
    usage: 'install-temporal',
    summary: "Download the embedded server's program into Slipway's home folder",
    example: 'slipway install-temporal',
    options: [valueOption('--from <source>', "a path or URL of the release's archive (default: Temporal's releases)")],
    file: false,
    async run({ output }, { from }) {
      const { installTemporal, RELEASE } = await import('../../workers/server/temporal-program.ts');
      output.note([`Fetching the Temporal CLI ${RELEASE.version}...`]);
      const path = await installTemporal(process.env, from);
      output.result('TemporalProgram', { path, version: RELEASE.version }, [path]);
      return EXIT.done;
    },
  });
}
