// The builtin network enforces no NetworkPolicy. An API that took one would let its author believe otherwise.
import type { Settings } from '../cluster/spec.ts';

const name = 'slipway-network-policies';
const apiVersion = 'admissionregistration.k8s.io/v1';

const message =
  "This cluster uses Slipway's builtin network, which does not enforce NetworkPolicy. Use a pod network that does " +
  '(network: none), or set networkPolicies: ignore in the cluster file to store policies that have no effect.';

export const refusesNetworkPolicies = ({ network, networkPolicies }: Settings) =>
  network === 'builtin' && networkPolicies !== 'ignore';

/** One that exists already can still be changed and deleted. */
export const NETWORK_POLICY_GUARD = [
  {
    apiVersion,
    kind: 'ValidatingAdmissionPolicy',
    metadata: { name },
    spec: {
      matchConstraints: {
        resourceRules: [
          {
            apiGroups: ['networking.k8s.io'],
            apiVersions: ['*'],
            operations: ['CREATE'],
            resources: ['networkpolicies'],
          },
        ],
      },
      validations: [{ expression: 'false', reason: 'Forbidden', message }],
    },
  },
  {
    apiVersion,
    kind: 'ValidatingAdmissionPolicyBinding',
    metadata: { name },
    spec: { policyName: name, validationActions: ['Deny'] },
  },
];
