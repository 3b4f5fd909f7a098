// For the build. The Kubernetes client's index loads every generated model, which takes half a second, and the package
// does not say that they can be left out.
import type { Plugin } from 'esbuild';

export const KUBERNETES_CLIENT = '@kubernetes/client-node';

export const withoutUnusedModels: Plugin = {
  name: 'tree-shaking',
  setup(bundler) {
    bundler.onResolve({ filter: /^(\.|@kubernetes\/)/ }, async ({ path, importer, resolveDir, kind, pluginData }) => {
      if (pluginData || !(path === KUBERNETES_CLIENT || importer.includes(KUBERNETES_CLIENT))) return undefined;
      return { ...(await bundler.resolve(path, { importer, resolveDir, kind, pluginData: true })), sideEffects: false };
    });
  },
};
