import { createRequire } from "node:module";

/** The binary that npm has installed for this machine, if there is one. */
export function packagedBinary(): string | undefined {
  try {
    return createRequire(import.meta.url).resolve(`cameleer-${process.platform}-${process.arch}/cameleer`);
  } catch {
    return undefined;
  }
}
