export { createEncryptionKey, encryptWrites, findEncryptionKey, loadedEncryption } from './key.ts';
export { rewriteSecrets } from './resources.ts';
