// Network policies and services.
import { z } from 'zod';
import { hostPort } from '../../cluster/net.ts';
import { type Fact, fact, NONE, section } from './description.ts';
import { identityFacts, listOf, metadata, pairs, statusFacts, text, textMap, texts } from './metadata.ts';
import { selector, selectorText } from './selector.ts';

const protocol = z.string().default('TCP');
const namedOrNumbered = z.union([z.number(), z.string()]).optional();

const peer = z.object({
  podSelector: selector.optional(),
  namespaceSelector: selector.optional(),
  ipBlock: z.object({ cidr: text, except: texts }).optional(),
});
const rule = z.object({
  ports: listOf(z.object({ protocol, port: namedOrNumbered, endPort: z.number().optional() })),
  from: listOf(peer),
  to: listOf(peer),
});
const policy = z.object({
  metadata,
  spec: z.object({
    podSelector: selector.prefault({}),
    policyTypes: texts,
    ingress: listOf(rule),
    egress: listOf(rule),
  }),
});

function peerFacts({ namespaceSelector, podSelector, ipBlock }: z.infer<typeof peer>): Fact[] {
  return [
    fact('NamespaceSelector', namespaceSelector && selectorText(namespaceSelector)),
    fact('PodSelector', podSelector && selectorText(podSelector)),
    section('IPBlock', fact('CIDR', ipBlock?.cidr), fact('Except', ipBlock?.except.join(', '))),
  ].flat();
}

function ruleFacts({ ports, from, to }: z.infer<typeof rule>, side: 'From' | 'To'): Fact[] {
  const peers = [...from, ...to];
  return [
    fact('To Port', ports.length === 0 ? '<any>' : undefined),
    ...ports.map(({ port = '<any>', endPort, protocol }) =>
      endPort ? fact('To Port Range', `${port}-${endPort}/${protocol}`) : fact('To Port', `${port}/${protocol}`),
    ),
    fact(side, peers.length === 0 ? '<any>' : undefined),
    ...peers.map((each) => section(side, peerFacts(each))),
  ].flat();
}

export function policyFacts(object: unknown, now: number): Fact[] {
  const { metadata: meta, spec } = policy.parse(object);
  const direction = (type: string, rules: z.infer<typeof rule>[], side: 'From' | 'To') => {
    if (!spec.policyTypes.includes(type)) return fact(type, 'not affected');
    if (rules.length === 0) return fact(type, 'nothing is allowed');
    return section(type, ...rules.map((each, index) => section(`Rule ${index + 1}`, ruleFacts(each, side))));
  };
  const selected = selectorText(spec.podSelector);
  return [
    identityFacts(meta),
    statusFacts(meta, undefined, now),
    fact('PodSelector', selected === NONE ? `${NONE} (all pods of the namespace)` : selected),
    fact('Policy Types', spec.policyTypes.join(', ')),
    direction('Ingress', spec.ingress, 'From'),
    direction('Egress', spec.egress, 'To'),
  ].flat();
}

const service = z.object({
  metadata,
  spec: z.object({
    type: text,
    selector: textMap,
    clusterIP: text,
    clusterIPs: texts,
    ipFamilies: texts,
    externalIPs: texts,
    externalName: text,
    sessionAffinity: text,
    externalTrafficPolicy: text,
    internalTrafficPolicy: text,
    ports: listOf(
      z.object({
        name: text,
        protocol,
        port: z.number(),
        targetPort: namedOrNumbered,
        nodePort: z.number().optional(),
      }),
    ),
  }),
  status: z
    .object({ loadBalancer: z.object({ ingress: listOf(z.object({ ip: text, hostname: text })) }).prefault({}) })
    .prefault({}),
});

const slice = z.object({
  ports: listOf(z.object({ name: text, port: z.number().optional() })),
  endpoints: listOf(
    z.object({ addresses: texts, conditions: z.object({ ready: z.boolean().default(true) }).prefault({}) }),
  ),
});

function endpointsOf(slices: z.infer<typeof slice>[], portName: string, ready: boolean): string {
  const found = slices.flatMap(({ ports, endpoints }) => {
    const port = ports.find(({ name }) => name === portName)?.port;
    const chosen = endpoints.filter(({ conditions }) => conditions.ready === ready);
    return port ? chosen.flatMap(({ addresses }) => addresses.slice(0, 1).map((each) => hostPort(each, port))) : [];
  });
  return found.join();
}

/** `slices` are its EndpointSlices, which show what a named target port has become on each pod. */
export function serviceFacts(object: unknown, around: { slices: unknown[] }, now: number): Fact[] {
  const { metadata: meta, spec, status } = service.parse(object);
  const slices = around.slices.map((each) => slice.parse(each));
  const ports = spec.ports.map(({ name, protocol, port, targetPort = port, nodePort }) =>
    fact(
      'Port',
      `${name || '<unset>'} ${port}/${protocol}`,
      fact('TargetPort', `${targetPort}/${protocol}`),
      fact('NodePort', nodePort && `${name || '<unset>'} ${nodePort}/${protocol}`),
      fact('Endpoints', endpointsOf(slices, name, true) || NONE),
      fact('Not Ready', endpointsOf(slices, name, false)),
    ),
  );
  return [
    identityFacts(meta),
    statusFacts(meta, undefined, now),
    fact('Selector', pairs(spec.selector).join() || NONE),
    fact('Type', spec.type),
    fact('IP Families', spec.ipFamilies.join()),
    fact('IP', spec.clusterIP),
    fact('IPs', spec.clusterIPs.join()),
    fact('External IPs', spec.externalIPs.join()),
    fact('External Name', spec.externalName),
    fact('LoadBalancer Ingress', status.loadBalancer.ingress.map(({ ip, hostname }) => ip || hostname).join(', ')),
    ...ports,
    fact('Session Affinity', spec.sessionAffinity),
    fact('External Traffic Policy', spec.externalTrafficPolicy),
    fact('Internal Traffic Policy', spec.internalTrafficPolicy),
  ].flat();
}
