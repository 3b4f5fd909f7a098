export { apply } from './apply.ts';
export { maintain } from './maintain.ts';
export { probe } from './probe.ts';
export { read } from './read.ts';
export { remove } from './remove.ts';
export { renewCertificates } from './renew-certificates.ts';
export { reset } from './reset.ts';
export { restore } from './restore.ts';
