export { readManagedFiles, receiveFiles, requestFiles, sealFiles, shownFiles } from './delivery.ts';
export { plainFiles } from './plain-files.ts';
