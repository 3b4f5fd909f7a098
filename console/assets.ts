import type { Assets } from './bundler.ts';

/** The build defines these, and so leaves out the bundler and the development packages that it needs. */
declare const BUILT_CONSOLE_SCRIPT: string | undefined;
declare const BUILT_CONSOLE_STYLE: string;

/** The page's code: prebuilt in a release, and bundled on demand when run from source. */
export async function consoleAssets(): Promise<Assets> {
  if (typeof BUILT_CONSOLE_SCRIPT === 'string') {
    return { script: BUILT_CONSOLE_SCRIPT, style: BUILT_CONSOLE_STYLE };
  } else {
    const { bundleConsole } = await import('./bundler.ts');
    return bundleConsole();
  }
}

export const PAGE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Slipway</title>
<link rel="icon" href="/icon.svg">
<link rel="stylesheet" href="/console.css">
<script type="module" src="/console.js"></script>
<body><noscript>The console needs JavaScript.</noscript></body>
</html>
`;

export const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32">
<rect width="32" height="32" rx="7" fill="#1f63d6"/>
<path d="M5 19l22 7H5z" fill="#fff" opacity=".6"/><path d="M7 9l21 6.7-5 5.3-14-4.5z" fill="#fff"/>
</svg>
`;
