// All that Slipway takes of the client: its generated models drop fields. The build leaves the rest out.
export { HttpMethod, IsomorphicFetchHttpLibrary, RequestContext } from '@kubernetes/client-node';
