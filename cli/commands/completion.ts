// The commands that complete an installation.
import { refusal } from '../../cluster/problem.ts';
import type { Commands } from '../command.ts';
import { EXIT } from '../exit.ts';
import { installTemporalCommand } from './install-temporal.ts';

export function completionCommands(commands: Commands): void {
  commands.heading('Installation');
  installTemporalCommand(commands);
  commands.add({
    usage: 'completion <shell>',
    summary: 'Print the completion script for bash, zsh or fish',
    example: 'slipway completion bash > ~/.local/share/bash-completion/completions/slipway',
    file: false,
    async run({ output }, _flags, [given = '']) {
      const { completionScript, SHELLS } = await import('../completion.ts');
      // So that "$SHELL" will do.
      const shell = SHELLS.find((name) => name === given.trim().toLowerCase().split('/').at(-1));
      if (!shell) throw refusal('Usage', `There is no completion for ${given}.`, `Choose one of ${SHELLS.join(', ')}.`);
      output.content('Completion', { shell }, completionScript(shell, commands.program));
      return EXIT.done;
    },
  });
}
