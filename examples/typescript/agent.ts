// A gated loop over Stipule's HTTP API, with tools that run here. It needs Node 22.18 or later.
//
//     stipule serve -c examples/typescript/stipule.yaml &
//     OPENAI_API_KEY=… node examples/typescript/agent.ts "Refund 500 on order O1."

type Json = Record<string, unknown>;
type Run = { id: string; tool: string; arguments: Json };
type Turn = { messages: Json[]; calls: { tool: string; status: string; text: string }[]; done: boolean; text: string };
type Report = { result: unknown } | { error: { status: string; message: string } } | { crashed: string };

const STIPULE = process.env.STIPULE_URL ?? "http://127.0.0.1:8080";
const OPENAI = process.env.OPENAI_BASE_URL ?? "https://api.openai.com/v1";

const tools: Record<string, (args: Json) => Report> = {
  get_order: ({ order_id }) =>
    order_id === "O1" ? { result: { total: 80 } } : { error: { status: "NOT_FOUND", message: "No such order." } },
  refund: ({ amount }) => ({ result: { refunded: amount } }),
};

async function send<T>(url: string, token: string | undefined, body?: unknown): Promise<T> {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(url, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`${url}: ${await response.text()}`);
  return JSON.parse((await response.text()) || "null");
}

const gate = <T>(path: string, body?: unknown) => send<T>(`${STIPULE}/v1/tasks${path}`, process.env.STIPULE_TOKEN, body);

function attempt(run: Run): Report {
  try {
    return tools[run.tool](run.arguments);
  } catch (error) {
    console.error(error);
    return { crashed: "it threw" };
  }
}

const { task } = await gate<{ task: string }>("", {});
const messages: Json[] = [{ role: "user", content: process.argv[2] }];
await gate(`/${task}/messages`, { text: process.argv[2] });

for (let turns = 0; turns < 10; turns++) {
  const offer = await gate<Json>(`/${task}/offer?format=openai`);
  const response = await send(`${OPENAI}/chat/completions`, process.env.OPENAI_API_KEY, { model: "gpt-5", messages, ...offer });
  let step = await gate<Turn | { run: Run }>(`/${task}/dispatch`, response);
  while ("run" in step) step = await gate(`/${task}/runs/${step.run.id}`, attempt(step.run));

  messages.push(...step.messages);
  for (const call of step.calls) console.log(`${call.tool}: ${call.text}`);
  if (step.done) {
    console.log(step.text);
    break;
  }
}
const { claims } = await gate<{ claims: { fact: string; key: string }[] }>(`/${task}/claims`);
console.log("established:", claims.map((claim) => `${claim.fact} ${claim.key}`).join(", "));
