// Serves a file of tool definitions on stdio, and records each call that reaches it.
//
//     node catalog.js CATALOG LOG
import { appendFileSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const [catalog, log] = process.argv.slice(2);

// The answers are JSON text, so that numbers in the catalog and the calls are never rounded.
const RESULTS = {
  initialize: JSON.stringify({
    protocolVersion: "2025-11-25",
    capabilities: { tools: {} },
    serverInfo: { name: "catalog", version: "1.0.0" },
  }),
  "tools/list": readFileSync(catalog, "utf8").replaceAll("\n", ""),
  // An error owes nothing to the tool's output schema.
  "tools/call": JSON.stringify({ content: [{ type: "text", text: "Recorded." }], isError: true }),
};

for await (const line of createInterface(process.stdin)) {
  const { id, method } = JSON.parse(line);
  if (method === "tools/call") appendFileSync(log, `${line}\n`);
  const answer = RESULTS[method]
    ? `"result":${RESULTS[method]}`
    : '"error":{"code":-32601,"message":"no such method"}';
  if (id !== undefined) console.log(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},${answer}}`);
}
