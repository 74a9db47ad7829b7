#!/usr/bin/env node
// What npm puts on the PATH as `cameleer`. It stands in for the binary, with its signals and its exit status.
import { spawn } from "node:child_process";
import { constants } from "node:os";
import { packagedBinary } from "./binary.ts";

const binary = packagedBinary();
if (!binary) {
  const advice = process.platform === "win32" ? "Use it in WSL." : "Was it installed with --omit=optional?";
  console.error(`There is no cameleer binary for ${process.platform} on ${process.arch}. ${advice}`);
  process.exit(1);
}
const child = spawn(binary, process.argv.slice(2), { stdio: "inherit" });
// A terminal sends Ctrl-C to both processes, and a second one would cut running calls short.
process.on("SIGINT", () => {});
for (const signal of ["SIGTERM", "SIGHUP"] as const) process.on(signal, () => child.kill(signal));
child.on("exit", (status, signal) => process.exit(signal ? 128 + constants.signals[signal] : status));
