// Preloaded (node --import) into a reference server, to record in $TAP each message that reaches it.
import { appendFileSync } from "node:fs";
import { Server } from "node:net";
import { Protocol } from "@modelcontextprotocol/sdk/shared/protocol.js";

const { connect } = Protocol.prototype;
Protocol.prototype.connect = function (transport) {
  // The SDK calls a handler that is already there before its own.
  transport.onmessage = (message) => appendFileSync(process.env.TAP, `${JSON.stringify(message)}\n`);
  return connect.call(this, transport);
};

// The everything server would listen on every interface, and has no setting for that.
const { listen } = Server.prototype;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => {
    const { address, port } = this.address();
    console.error(`listening on http://${address}:${port}/mcp`);
  });
};
