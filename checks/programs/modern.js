// A server on the official SDK that refuses the legacy era. It records what its tools do in a file.
//
//     node modern.js LOG
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { McpServer, acceptedContent, fromJsonSchema, inputRequired } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const record = (effect) => appendFileSync(process.argv[2], `${JSON.stringify(effect)}\n`);
const say = (text) => ({ content: [{ type: "text", text }] });
const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });

function build() {
  const capabilities = { logging: {}, resources: { subscribe: true } };
  const server = new McpServer({ name: "modern", version: "1.0.0" }, { capabilities });
  const tool = (name, properties, run, more) =>
    server.registerTool(name, { inputSchema: fromJsonSchema(object(properties)), ...more }, run);

  tool("publish", { title: { type: "string" } }, ({ title }, { mcpReq }) => {
    const answer = acceptedContent(mcpReq.inputResponses, "author");
    if (!answer) {
      const requestedSchema = object({ name: { type: "string" } });
      const author = inputRequired.elicit({ message: `Who wrote ${title}?`, requestedSchema });
      return inputRequired({ inputRequests: { author } });
    }
    record({ published: title, by: answer.name });
    return say("Published.");
  });

  // Only the modern era allows structured content that is not an object.
  const outputSchema = fromJsonSchema({ type: "array", items: { type: "integer" } });
  tool("primes", {}, () => ({ ...say("[2,3,5]"), structuredContent: [2, 3, 5] }), { outputSchema });

  tool("wait", {}, async (_, { mcpReq }) => {
    const cancelled = once(mcpReq.signal, "abort");
    const params = { progressToken: mcpReq._meta.progressToken, progress: 1, total: 2 };
    await mcpReq.notify({ method: "notifications/progress", params });
    await cancelled;
    record({ cancelled: "wait" });
    return say("Cancelled.");
  });

  server.registerResource("note", "note://today", {}, ({ href }) => ({
    contents: [{ uri: href, text: "" }],
  }));
  tool("touch", {}, async (_, { mcpReq }) => {
    await mcpReq.log("info", "touching the note");
    await server.server.sendResourceUpdated({ uri: "note://today" });
    return say("Touched.");
  });
  return server;
}

serveStdio(build, { legacy: "reject" });
