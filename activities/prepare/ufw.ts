// The cluster's rules in ufw. A comment marks them, and a rule without it is never changed or deleted.
import { some } from '../../cluster/lists.ts';
import { refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { ufwRules } from '../../render/ufw.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { type LazyResource, runCommand } from './mend.ts';

const MARK = 'slipway';
const RULES_SHOWN = 20;
const REMEDY = 'Or open the ports yourself, and set prepare.firewall: keep.';

const RUN_EACH = `set -f
printf '%s\\n' "$COMMANDS" | while read -r words; do ufw $words </dev/null || exit; done`;

/** To ufw, two rules that differ only in their action or logging are one, and the later replaces the earlier. */
const trafficOf = (rule: string) => rule.replace(/\b(allow|deny|reject|limit) (log(-all)? )?/, '');

export function ufw(at: Attempt, site: Site, node: Node): LazyResource {
  return ({ ufw: added }) => {
    if (!added || site.settings.preparation?.firewall === 'keep') return undefined;
    const found = added.map((line) => ({
      rule: line.replace(/ comment .*/, ''),
      own: line.endsWith(` comment '${MARK}'`),
    }));
    const wanted = ufwRules(site, node);
    const traffic = new Set(wanted.map(trafficOf));
    const against = found.find(({ rule }) => traffic.has(trafficOf(rule)) && !/^(route )?allow /.test(rule));
    if (against) {
      const reason = `ufw has the rule "${against.rule}", and the cluster needs that traffic.`;
      throw refusal('Firewall', reason, `Delete the rule. ${REMEDY}`);
    }
    const known = new Set(found.map(({ rule }) => trafficOf(rule)));
    const missing = wanted.filter((rule) => !known.has(trafficOf(rule)));
    const stale = found.filter(({ rule, own }) => own && !traffic.has(trafficOf(rule))).map(({ rule }) => rule);
    if (missing.length + stale.length === 0) return undefined;
    const told = (verb: string, rules: string[]) => (rules.length > 0 ? [`${verb} ${some(rules, RULES_SHOWN)}`] : []);
    // New rules come first, so that a range that has grown is never shut out.
    const commands = [
      ...missing.map((rule) => `${rule} comment ${MARK}`),
      ...stale.map((rule) => rule.replace(/^(route )?/, '$1delete ')),
    ];
    const failure = {
      name: 'Firewall',
      reason: "ufw did not take the cluster's rules.",
      remedy: `Mend what it says. ${REMEDY}`,
    };
    return {
      check: () =>
        Promise.resolve([{ what: 'ufw', reason: [...told('gets', missing), ...told('loses', stale)].join('; ') }]),
      apply: () => runCommand(at, { script: RUN_EACH, env: { COMMANDS: commands.join('\n') }, failure }),
    };
  };
}
