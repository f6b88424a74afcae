// An official TypeScript client, driven by clients.py: one line of JSON in, one out.
//
//     node client.js '{"era": "modern", "target": URL or command, "answers": {method: result}}'
import { createInterface } from "node:readline";

const { era, target, answers } = JSON.parse(process.argv[2]);
const CAPABILITIES = { roots: {}, sampling: {}, elicitation: { form: {} } };
const IDENTITY = { name: "checks", version: "1.0.0" };

const events = [];
const record = (method, params) => void events.push({ method, params: params ?? {} });

function answer({ method, params }) {
  record(method, params);
  return answers[method];
}

// The modern SDK makes up progress of its own, with no total, for each round of questions.
const fromServer = (handler) => (step) => step.total && handler(step);

const transportOf = ({ StdioClientTransport }, { StreamableHTTPClientTransport }) =>
  typeof target === "string"
    ? new StreamableHTTPClientTransport(new URL(target))
    : new StdioClientTransport({ command: target[0], args: target.slice(1), env: process.env });

async function legacy() {
  const sdk = (path) => import(`@modelcontextprotocol/sdk/${path}.js`);
  const [{ Client }, types] = [await sdk("client/index"), await sdk("types")];
  const client = new Client(IDENTITY, { capabilities: CAPABILITIES });
  for (const question of ["ListRoots", "CreateMessage", "Elicit"]) {
    client.setRequestHandler(types[`${question}RequestSchema`], answer);
  }
  const transport = transportOf(await sdk("client/stdio"), await sdk("client/streamableHttp"));
  await client.connect(transport);
  if (client.getServerCapabilities().logging) await client.setLoggingLevel("debug");
  return {
    client,
    callTool: (params, options) => client.callTool(params, undefined, options),
    subscribe: (params) => client.subscribeResource(params),
    unsubscribe: (params) => client.unsubscribeResource(params),
  };
}

async function modern() {
  const sdk = await import("@modelcontextprotocol/client");
  const versionNegotiation = { mode: { pin: "2026-07-28" } };
  const client = new sdk.Client(IDENTITY, { capabilities: CAPABILITIES, versionNegotiation });
  for (const method of Object.keys(answers)) client.setRequestHandler(method, answer);
  await client.connect(transportOf(await import("@modelcontextprotocol/client/stdio"), sdk));
  const subscriptions = new Map();
  return {
    client,
    callTool: (params, options) =>
      client.callTool({ ...params, _meta: { [sdk.LOG_LEVEL_META_KEY]: "debug" } }, options),
    subscribe: async ({ uri }) =>
      void subscriptions.set(uri, await client.listen({ resourceSubscriptions: [uri] })),
    unsubscribe: ({ uri }) => subscriptions.get(uri).close(),
  };
}

const { client, callTool, subscribe, unsubscribe } = await { legacy, modern }[era]();
client.fallbackNotificationHandler = async ({ method, params }) => record(method, params);

const OPERATIONS = {
  "tools/list": () => client.listTools(),
  "tools/call": (params) =>
    callTool(params, { onprogress: fromServer((step) => record("notifications/progress", step)) }),
  "prompts/list": () => client.listPrompts(),
  "prompts/get": (params) => client.getPrompt(params),
  "resources/list": () => client.listResources(),
  "resources/templates/list": () => client.listResourceTemplates(),
  "resources/read": (params) => client.readResource(params),
  "completion/complete": (params) => client.complete(params),
  subscribe,
  unsubscribe,
  events: () => ({ events: events.splice(0) }),
  async abandon(params) {
    const controller = new AbortController();
    try {
      await callTool(params, { signal: controller.signal, onprogress: fromServer(() => controller.abort()) });
    } catch (error) {
      if (!controller.signal.aborted) throw error;
    }
  },
};

for await (const line of createInterface(process.stdin)) {
  const { operation, params } = JSON.parse(line);
  try {
    console.log(JSON.stringify({ result: (await OPERATIONS[operation](params)) ?? {} }));
  } catch ({ code = null, message }) {
    console.log(JSON.stringify({ error: { code, message } }));
  }
}
await client.close();
