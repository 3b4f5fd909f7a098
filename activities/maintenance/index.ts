export { awaitHealthy, awaitHeartbeat, awaitLogin, mayMaintain } from './health.ts';
export { rebootHost } from './reboot.ts';
export { endTurn, readMaintenance, saveRound } from './records.ts';
export { runScript } from './script.ts';
