// YAML for Kubernetes, whose Go parser follows YAML 1.1, laid out as kubeadm lays it out.
import { Document, Scalar, visit } from 'yaml';
import type { JsonObject } from '../cluster/json.ts';

/** Go reads more spellings as numbers than either YAML version lists, such as 0X1F. It ignores underscores. */
const GO_NUMBER = /^[-+]?(0[xob][-+]?[\da-f]+|(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?)$/i;
/** YAML 1.1 refuses these, or takes them for line breaks, unless they are escaped. */
const UNPRINTABLE = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

function needsQuotes(text: string): boolean {
  return GO_NUMBER.test(text.replaceAll('_', '')) || text.search(UNPRINTABLE) >= 0 || /^\s|\t|^<<$/.test(text);
}

/** Equal values give equal text, whatever the order of their keys. */
export function yamlText(value: JsonObject): string {
  const document = new Document(value, {
    schema: 'yaml-1.1',
    compat: 'core',
    merge: false,
    aliasDuplicateObjects: false,
    sortMapEntries: true,
  });
  const readsAsOtherType = (text: string) => document.schema.tags.some(({ test }) => test?.test(text));
  visit(document, {
    Scalar(_key, node) {
      if (typeof node.value !== 'string') return;
      if (needsQuotes(node.value) || readsAsOtherType(node.value)) node.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return document
    .toString({ indentSeq: false, lineWidth: 0, singleQuote: true, doubleQuotedAsJSON: true })
    .replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
