// A shop on either major version of the official SDK. It offers `refund` under each NAME.
// The file FOLDER/fault says where that fails, and FOLDER/refunds is its ledger.
//
//     node failing.js 1|2 FOLDER NAME…
import { appendFileSync, readFileSync } from "node:fs";
import { z } from "zod";

const [version, folder, ...names] = process.argv.slice(2);
const say = (text) => ({ content: [{ type: "text", text }] });

function refund({ order_id, amount }) {
  const fault = readFileSync(`${folder}/fault`, "utf8");
  if (fault === "named") throw new Error("The card was declined.");
  if (fault === "before") throw new Error("Something broke.");
  appendFileSync(`${folder}/refunds`, `${JSON.stringify({ order_id, amount })}\n`);
  if (fault === "after") throw new Error("Something broke.");
  // The SDK finds these two only once the tool has returned. It answers the first with -32602.
  if (fault === "invalid-params") return { ...say(undefined), structuredContent: { refunded: amount } };
  if (fault === "output-schema") return { ...say("Refunded."), structuredContent: { refunded: "all" } };
  return { ...say("Refunded."), structuredContent: { refunded: amount } };
}

function build(McpServer) {
  const server = new McpServer({ name: "failing", version: "1.0.0" });
  const order = z.object({ order_id: z.string() });
  server.registerTool("get_order", { inputSchema: order }, () => say('{"total": 100}'));
  const inputSchema = order.extend({ amount: z.number() });
  const outputSchema = z.object({ refunded: z.number() });
  for (const name of names) server.registerTool(name, { inputSchema, outputSchema }, refund);
  return server;
}

if (version === "1") {
  const { McpServer } = await import("@modelcontextprotocol/sdk/server/mcp.js");
  const { StdioServerTransport } = await import("@modelcontextprotocol/sdk/server/stdio.js");
  await build(McpServer).connect(new StdioServerTransport());
} else {
  const { McpServer } = await import("@modelcontextprotocol/server");
  const { serveStdio } = await import("@modelcontextprotocol/server/stdio");
  serveStdio(() => build(McpServer));
}
