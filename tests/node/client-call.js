// node client-call.js OPTIONS: makes one tool call, and prints what happened. OPTIONS is JSON:
//
//   url, name, arguments
//   headers     sent with each request
//   answer      what the person says to a form
//   memory      a file in which the client keeps its registration and tokens. With it, the client uses OAuth
//   method      the token_endpoint_auth_method to register with
//   document    the URL of the client's metadata document
//   callback    where the person was sent back to, after an earlier run printed `authorize`
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const options = JSON.parse(process.argv[2]);
const seen = { questions: [] };

function oauthProvider(file) {
  const kept = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {};
  const saver = (name) => (value) => writeFileSync(file, JSON.stringify(Object.assign(kept, { [name]: value })));
  const redirectUrl = "http://127.0.0.1:8765/callback";
  return {
    redirectUrl,
    clientMetadataUrl: options.document,
    clientMetadata: { client_name: "TypeScript client", redirect_uris: [redirectUrl], token_endpoint_auth_method: options.method },
    clientInformation: () => kept.client,
    saveClientInformation: saver("client"),
    tokens: () => kept.tokens,
    saveTokens: saver("tokens"),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: saver("verifier"),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: saver("discovery"),
    redirectToAuthorization: (url) => void (seen.authorize = url.href),
  };
}

const client = new Client(
  { name: "test", version: "1" },
  { versionNegotiation: { mode: { pin: "2026-07-28" } }, capabilities: { elicitation: { form: {} } } },
);
client.setRequestHandler("elicitation/create", ({ params }) => {
  seen.questions.push(params.message);
  return options.answer;
});
const transport = new StreamableHTTPClientTransport(new URL(options.url), {
  requestInit: { headers: options.headers },
  authProvider: options.memory && oauthProvider(options.memory),
});
if (options.callback) await transport.finishAuth(new URL(options.callback).searchParams);
try {
  await client.connect(transport);
  seen.result = await client.callTool({ name: options.name, arguments: options.arguments });
} catch (error) {
  if (!seen.authorize) throw error;
}
console.log(JSON.stringify(seen));
await client.close();
