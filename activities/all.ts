// Every activity, under the name that histories record. Each takes an Attempt first. Renaming one breaks replay.
export { awaitDns, coredns, kubeProxy } from './addon-rollout.ts';
export {
  createAuthorities,
  exportAuthorities,
  heldAuthorities,
  importAuthorities,
  requestAuthorities,
} from './authorities.ts';
export { writeBackup } from './backup.ts';
export { reconnectKubelet, rescueDns, restartKubeProxy } from './catch-up.ts';
export { certs, kubeconfig } from './certs.ts';
export { assertClaim, claim, readBookkeeping, release } from './claim.ts';
export { controlPlane, reloadControlPlane } from './control-plane.ts';
export { readExpiries, signAdmin } from './credentials.ts';
export { checkDrain, drain } from './drain.ts';
export { addLearner, assertEtcdHealthy, dropLearner, dropMember, findMember, promote } from './etcd-members.ts';
export { compactEtcd, defragmentEtcd, disarmEtcd } from './etcd-space.ts';
export { etcd, etcdMembersBefore, foundEtcd, holdsEtcdData, retireMember, startMember } from './etcd.ts';
export { absentFlagFiles, readFlagFiles, restoreFlagFiles } from './flag-files.ts';
export { oweHook, runHook } from './hook.ts';
export { inspectHost, inspectNewcomer, inspectNode, inspectObjects, removedApis } from './inspect.ts';
export { installKubeletCertificate, requestKubeletCertificate, signKubeletCertificate } from './kubelet-certificate.ts';
export { changeKubelet } from './kubelet-change.ts';
export { checkpointsNeedDrain } from './kubelet-checkpoints.ts';
export { kubeletStart, reloadKubelet } from './kubelet.ts';
export { observeEtcd } from './membership.ts';
export { awaitNodeAddress, moveMember } from './move.ts';
export { unenforcedPolicies } from './network-policies.ts';
export { network } from './network.ts';
export { awaitNode, deleteNode, listNodes, markNode, uncordon } from './nodes.ts';
export { openPorts } from './ports.ts';
export { podCreationProblems } from './pod-creation.ts';
export {
  assertReachable,
  enroll,
  markJoined,
  observe,
  preflight,
  rehearse,
  runChecks,
  upgradeChecks,
} from './preflight.ts';
export { saveRecord } from './records.ts';
export { ailments, repair } from './repair.ts';
export { reset } from './reset.ts';
export {
  assertRestoreRoom,
  clearAlarms,
  restoreAuthorities,
  restoreSnapshot,
  stopControlPlane,
  trySnapshot,
} from './restore.ts';
export { snapshotBeforeEtcd, snapshotEtcd, upgradeSnapshots } from './snapshot.ts';
export { stage, stageImages } from './stage.ts';
export { appendTrail, listTrail, readTrail, takeTrail, trailBeyond, trailTip } from './trail.ts';
export { bootstrapToken, uploadConfig } from './upload-config.ts';
export { verify } from './verify.ts';
export * from './acceptance/index.ts';
export * from './adoption/index.ts';
export * from './custom-addons/index.ts';
export * from './describe/index.ts';
export * from './diagnosis/index.ts';
export * from './encryption/index.ts';
export * from './endpoint/index.ts';
export * from './external-etcd/index.ts';
export * from './maintenance/index.ts';
export * from './prepare/index.ts';
export * from './tokens/index.ts';
