/** Where a secret is, on the machine that runs the activity. Only this travels; the value is read where it is used. */
export type SecretRef = { env: string } | { file: string };

/** For messages: `the environment variable NAME` or `the file PATH`. */
export function placeOfSecret(ref: SecretRef): string {
  return 'env' in ref ? `the environment variable ${ref.env}` : `the file ${ref.file}`;
}
