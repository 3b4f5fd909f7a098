export { editedAddons, readKubeadmCluster } from './api.ts';
export { readInstallation } from './installation.ts';
export { adoptHost } from './record.ts';
