// Moves a failure's message and stack into a payload, where the codec seals them.
// CommonJS, because the SDK loads it by path with require().
const { DefaultFailureConverter } = require('@temporalio/common');

exports.failureConverter = new DefaultFailureConverter({ encodeCommonAttributes: true });
