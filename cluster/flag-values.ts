// The values of components' flags, as Go reads them.
export const isOff = (value: string | undefined) => /^(0|f|false)$/i.test(value ?? '');
export const itemsOf = (value = '') => value.split(',').flatMap((item) => item.trim() || []);
