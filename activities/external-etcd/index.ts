export { checkExternalEtcd } from './check.ts';
