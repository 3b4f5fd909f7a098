export { checkExternalEtcd } from './check.ts';
export { heldAuthorities } from '../authorities.ts';
