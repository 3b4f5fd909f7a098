// Every activity, by name. Each takes an Attempt first.

export { awaitDns } from './addons/rollout.ts';
export {
  createAuthorities,
  exportAuthorities,
  heldAuthorities,
  importAuthorities,
  requestAuthorities,
} from './pki/authorities.ts';
export { writeBackup } from './backup/archive.ts';
export { reconnectKubelet, rescueDns, restartKubeProxy } from './backup/catch-up.ts';
export { certs, kubeconfig } from './pki/certs.ts';
export { assertClaim, claim, readBookkeeping, release } from './state/claim.ts';
export { controlPlane, reloadControlPlane } from './control-plane/pods.ts';
export { readExpiries, signUser } from './pki/credentials.ts';
export { bindingsOfUser, createGrant, deleteGrants, listGrants } from './pki/grants.ts';
export {
  createKeyring,
  expiredAuthorities,
  forgetKeyring,
  importSuppliedCas,
  offerAuthoritiesKey,
} from './pki/keyring.ts';
export { sealSuppliedCas } from './pki/supplied.ts';
export { checkDrain, drain } from './node/drain.ts';
export { drainObstacles } from './node/drain-rehearsal.ts';
export { addLearner, assertEtcdHealthy, dropLearner, dropMember, findMember, promote } from './etcd/members.ts';
export { compactEtcd, defragmentEtcd, disarmEtcd } from './etcd/space.ts';
export { etcd, etcdMembersBefore, foundEtcd, holdsEtcdData, retireMember, startMember } from './etcd/member.ts';
export { absentFlagFiles, readFlagFiles, restoreFlagFiles } from './backup/flag-files.ts';
export { oweHook, runHook } from './node/hook.ts';
export { alphaGates, inspectHost, inspectNewcomer, inspectNode, inspectObjects, removedApis } from './inspect.ts';
export {
  installKubeletCertificate,
  requestKubeletCertificate,
  signKubeletCertificate,
} from './pki/kubelet-certificate.ts';
export { changeKubelet } from './node/kubelet-change.ts';
export { checkpointsNeedDrain } from './node/kubelet-checkpoints.ts';
export { kubeletStart, reloadKubelet } from './node/kubelet.ts';
export { observeEtcd } from './etcd/membership.ts';
export { awaitNodeAddress, moveMember } from './node/move.ts';
export { unenforcedPolicies } from './addons/network-policies.ts';
export { hasRoutes, network, routesDigest, routeTable } from './node/network.ts';
export { awaitNode, deleteNode, listNodes, markNode, uncordon } from './node/nodes.ts';
export { openPorts } from './node/ports.ts';
export { podCreationProblems } from './control-plane/pod-creation.ts';
export {
  assertReachable,
  enroll,
  markJoined,
  observe,
  preflight,
  rehearse,
  runChecks,
  upgradeChecks,
} from './node/preflight.ts';
export { saveRecord } from './state/records.ts';
export { componentsDown, repair } from './control-plane/repair.ts';
export { reset } from './node/reset.ts';
export {
  assertRestoreRoom,
  clearAlarms,
  restoreAuthorities,
  restoreSnapshot,
  restoreTrail,
  stopControlPlane,
  trySnapshot,
} from './backup/restore.ts';
export { snapshotBeforeEtcd, snapshotEtcd, upgradeSnapshots } from './etcd/snapshot.ts';
export { stage, stageImages } from './node/stage.ts';
export { appendTrail, listTrail, readTrail, takeTrail, trailBeyond, trailTip } from './state/trail.ts';
export { applyObjects } from './object-phases.ts';
export { verify } from './control-plane/verify.ts';
export * from './acceptance/index.ts';
export * from './adoption/index.ts';
export * from './custom-addons/index.ts';
export * from './describe/index.ts';
export * from './diagnosis/index.ts';
export * from './encryption/index.ts';
export * from './endpoint/index.ts';
export * from './external-etcd/index.ts';
export * from './maintenance/index.ts';
export * from './managed-files/index.ts';
export * from './prepare/index.ts';
export * from './rotation/index.ts';
export * from './tokens/index.ts';
