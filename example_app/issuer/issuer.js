// An authorization server for trying the shop on loopback. Its login page takes any password.
//
//   node issuer.js PORT [KEYS_FILE]
//
// KEYS_FILE holds a JSON array of private JWKs, and the first one signs. Without it, each start has a new key.

import { readFileSync } from "node:fs";
import { randomBytes, randomUUID } from "node:crypto";
import { createLocalJWKSet, exportJWK, generateKeyPair, jwtVerify } from "jose";
import Provider, { errors } from "oidc-provider";

const [port, keysFile] = process.argv.slice(2);
const issuer = `http://127.0.0.1:${port}`;
const SCOPES = ["orders:read", "orders:write", "products:write"];
const TOKEN_EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";

async function newKey() {
  const { privateKey } = await generateKeyPair("RS256", { extractable: true });
  return { ...(await exportJWK(privateKey)), kid: randomUUID() };
}

const keys = keysFile ? JSON.parse(readFileSync(keysFile, "utf8")) : [await newKey()];
const publicKeys = createLocalJWKSet({ keys: keys.map(({ kty, kid, n, e }) => ({ kty, kid, n, e })) });
const resourceServer = (audience) => ({ audience, scope: SCOPES.join(" "), accessTokenFormat: "jwt" });
const machine = (id, grant) => ({
  client_id: id,
  client_secret: `${id}-secret`,
  grant_types: [grant],
  redirect_uris: [],
  response_types: [],
});

const provider = new Provider(issuer, {
  jwks: { keys },
  cookies: { keys: [randomBytes(32).toString("hex")] },
  scopes: ["openid", "offline_access", ...SCOPES],
  clients: [machine("robot", "client_credentials"), machine("gateway", TOKEN_EXCHANGE)],
  // A client registers with the scopes that it first needs, and may step up to others later.
  extraClientMetadata: { properties: ["scope"], validator: (ctx, key, value, metadata) => delete metadata.scope },
  findAccount: (ctx, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  extraTokenClaims: (ctx) => (ctx.state.actor ? { act: ctx.state.actor } : undefined),
  ttl: { AccessToken: 3600, ClientCredentials: 3600, Grant: 86400, Interaction: 600, Session: 86400 },
  features: {
    clientCredentials: { enabled: true },
    registration: { enabled: true },
    resourceIndicators: {
      enabled: true,
      useGrantedResource: () => true,
      getResourceServerInfo: (ctx, resource) => resourceServer(resource),
    },
  },
});

// RFC 8693: the gateway trades an agent's token for one that the REST API accepts.
async function exchangeToken(ctx) {
  const { subject_token: subjectToken, resource, scope = "" } = ctx.oidc.params;
  const { payload } = await jwtVerify(subjectToken, publicKeys, { issuer }).catch(() => {
    throw new errors.InvalidGrant("the subject token is not valid");
  });
  const granted = (payload.scope ?? "").split(" ");
  ctx.state.actor = { sub: payload.client_id, act: payload.act };
  const token = new provider.AccessToken({
    accountId: payload.sub,
    client: ctx.oidc.client,
    scope: scope.split(" ").filter((each) => granted.includes(each)).join(" "),
    resourceServer: new provider.ResourceServer(resource, resourceServer(resource)),
  });
  ctx.body = {
    access_token: await token.save(),
    issued_token_type: "urn:ietf:params:oauth:token-type:access_token",
    token_type: "Bearer",
    expires_in: token.expiration,
    scope: token.scope,
  };
}

provider.registerGrantType(TOKEN_EXCHANGE, exchangeToken, ["subject_token", "subject_token_type", "resource", "scope"]);
provider.listen(Number(port), "127.0.0.1", () => console.log(`Issuer at ${issuer}`));
