/** The ways in which Kubernetes' programs, etcd, containerd and Go itself give up. */
const FATAL = /^(F\d{4} |Error: |error: |panic: |fatal error: )|"command failed"|"level":"(fatal|panic)"|level=fatal/;
const ERROR = /^E\d{4} |"level":"error"|level=error/;

export const fatalLineOf = (log: string[]) => log.findLast((line) => FATAL.test(line));

/** Of a program that has exited: the line that most likely says why. */
export function lastErrorOf(log: string[]): string | undefined {
  return fatalLineOf(log) ?? log.findLast((line) => ERROR.test(line)) ?? log.findLast((line) => line.trim() !== '');
}
