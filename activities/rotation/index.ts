export { forgetFormerKeys, formerKeysUsers, markPublished, restartFormerPods } from './dependants.ts';
export { controlPlaneLags, dropUpgradeSnapshots, kubeletLags, rotateControlPlane, rotateKubelet } from './hosts.ts';
