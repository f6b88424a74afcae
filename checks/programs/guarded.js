// An MCP server behind the official SDK's authorization server, which rotates refresh tokens.
//
// POST /expire ends the access tokens, /revoke-all the refresh tokens too, and GET /counts says what happened.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { InvalidGrantError, InvalidTokenError } from "@modelcontextprotocol/sdk/server/auth/errors.js";
import { requireBearerAuth } from "@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js";
import { getOAuthProtectedResourceMetadataUrl, mcpAuthRouter } from "@modelcontextprotocol/sdk/server/auth/router.js";
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const LIFETIME = Number(process.argv[2] ?? 3600);
const [clients, challenges, live, refreshable] = [new Map(), new Map(), new Map(), new Set()];
const counts = { refreshes: 0, rejectedRefreshes: 0, rejectedTokens: 0, calls: 0 };

function issue() {
  const tokens = { access_token: `secret-${randomUUID()}`, refresh_token: `secret-${randomUUID()}` };
  live.set(tokens.access_token, Date.now() / 1000 + LIFETIME);
  refreshable.add(tokens.refresh_token);
  return { ...tokens, token_type: "bearer", expires_in: LIFETIME };
}

const provider = {
  clientsStore: {
    getClient: (id) => clients.get(id),
    registerClient: (client) => clients.set(client.client_id, client).get(client.client_id),
  },
  async authorize(_client, { redirectUri, state, codeChallenge }, response) {
    const code = randomUUID();
    challenges.set(code, codeChallenge);
    response.redirect(`${redirectUri}?${new URLSearchParams({ code, state })}`);
  },
  challengeForAuthorizationCode: async (_client, code) => challenges.get(code),
  exchangeAuthorizationCode: async () => issue(),
  async exchangeRefreshToken(_client, token) {
    if (!refreshable.delete(token)) {
      counts.rejectedRefreshes++;
      throw new InvalidGrantError("it has been used");
    }
    counts.refreshes++;
    // Long enough for other calls to find the old token stale.
    await sleep(200);
    return issue();
  },
  async verifyAccessToken(token) {
    if (live.get(token) > Date.now() / 1000) return { token, clientId: "", scopes: [], expiresAt: live.get(token) };
    counts.rejectedTokens++;
    throw new InvalidTokenError("it has expired");
  },
};

const app = createMcpExpressApp();
const listener = app.listen(0, "127.0.0.1");
await once(listener, "listening");
const url = new URL(`http://127.0.0.1:${listener.address().port}/mcp`);

app.use(mcpAuthRouter({ provider, issuerUrl: new URL(url.origin), resourceServerUrl: url }));
app.get("/counts", (_request, response) => response.json(counts));
app.post("/expire", (_request, response) => response.json(live.clear() ?? {}));
app.post("/revoke-all", (_request, response) => response.json(live.clear() ?? refreshable.clear() ?? {}));
const bearer = requireBearerAuth({ verifier: provider, resourceMetadataUrl: getOAuthProtectedResourceMetadataUrl(url) });
app.post("/mcp", bearer, async (request, response) => {
  // A tool that does its work, and then finds that another service no longer takes the token.
  if (request.body.params?.name === "lapse") {
    counts.calls++;
    const error = { code: -32602, message: "The ledger refused the token." };
    return response.status(401).json({ jsonrpc: "2.0", id: request.body.id, error });
  }
  const server = new McpServer({ name: "guarded", version: "1" });
  server.registerTool("count", {}, () => ({ content: [{ type: "text", text: String(++counts.calls) }] }));
  server.registerTool("lapse", {}, () => ({ content: [] }));
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await server.connect(transport);
  await transport.handleRequest(request, response, request.body);
});
app.get("/mcp", (_request, response) => response.sendStatus(405));
console.log(`listening on ${url}`);
