export const encryptionFields = {};
