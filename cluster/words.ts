// Times and lists as every message spells them.
import { some } from './lists.ts';

const NAMED = 8;

export function moment(ms: number): string {
  return `${new Date(ms).toISOString().slice(0, 19)}Z`;
}

export function listOf(names: string[]): string {
  return some(names, NAMED);
}

export const MIB = 2 ** 20;

export function sizeOf(bytes: number): string {
  return bytes >= 1024 * MIB ? `${(bytes / 1024 / MIB).toFixed(1)} GiB` : `${Math.floor(bytes / MIB)} MiB`;
}
