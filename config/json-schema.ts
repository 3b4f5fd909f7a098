// The JSON Schema that editors check each document against. schema/cluster.schema.json is generated from it.
import { z } from 'zod';
import { FLEET_SCHEMAS, SCHEMAS } from './documents.ts';

/** An editor sees YAML's own types, so the schema admits the spellings that the reader does. */
function loosen(schema: z.core.JSONSchema.BaseSchema): void {
  if (schema.maximum === Number.MAX_SAFE_INTEGER) delete schema.maximum;
  if (schema.minimum === Number.MIN_SAFE_INTEGER) delete schema.minimum;
  // A layer may leave anything out, and removes a value with null.
  delete schema.required;
  if (typeof schema.type === 'string' && /^(boolean|integer|number)$/.test(schema.type))
    Object.assign(schema, { type: [schema.type, 'null'] });
  else if (schema.type === 'object' || schema.type === 'array') Object.assign(schema, { type: [schema.type, 'null'] });
  else if (schema.enum)
    Object.assign(schema, { type: ['string', 'null'], enum: [...new Set([...schema.enum, '', null])] });
  else if (schema.type === 'string') Object.assign(schema, { type: ['string', 'number', 'boolean', 'null'] });
}

export function jsonSchema(): object {
  const schemas = { ...SCHEMAS, ...FLEET_SCHEMAS };
  const documents = Object.entries(schemas).flatMap(([kind, versions]) =>
    Object.entries<z.ZodObject>(versions).map(([apiVersion, body]) => ({ kind, apiVersion, body })),
  );
  const any = z.union(documents.map(({ body }) => body.extend({ apiVersion: z.string(), kind: z.string() })));
  const { anyOf = [], ...shared } = z.toJSONSchema(any, {
    target: 'draft-7',
    io: 'input',
    override: ({ jsonSchema }) => loosen(jsonSchema),
  });
  return {
    ...shared,
    title: 'A document of a Slipway cluster file',
    type: ['object', 'null'],
    required: ['apiVersion', 'kind'],
    properties: {
      apiVersion: { enum: [...new Set(documents.map(({ apiVersion }) => apiVersion))] },
      kind: { enum: Object.keys(schemas) },
    },
    // With anyOf, an editor would report a typo against every kind at once.
    allOf: documents.map(({ kind, apiVersion }, index) => ({
      if: { type: 'object', properties: { apiVersion: { const: apiVersion }, kind: { const: kind } } },
      then: anyOf[index],
    })),
  };
}
