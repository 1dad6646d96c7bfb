// All that a backend needs to talk to Belfry: the broker's gRPC API, and tokens for its pages.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";
import { SignJWT } from "jose";

/**
 * From the variable or the file that Belfry's own programs would read.
 * @param {string} name
 */
function secret(name) {
  const file = process.env[`BELFRY_${name}_FILE`];
  const value = (file ? readFileSync(file, "utf8") : process.env[`BELFRY_${name}`])?.trim();
  if (!value) throw new Error(`set BELFRY_${name} or BELFRY_${name}_FILE`);
  return value;
}

const definitions = loader.loadSync(
  ["bus", "access", "inbox"].map((name) => `belfry/v1/${name}.proto`),
  {
    includeDirs: [fileURLToPath(new URL("../../../proto", import.meta.url))],
    keepCase: true,
    defaults: true,
  },
);
const broker = new grpc.Client(
  process.env.BELFRY_BROKER ?? "127.0.0.1:7400",
  grpc.credentials.createInsecure(),
  { "grpc.enable_http_proxy": 0, "grpc.max_reconnect_backoff_ms": 1000 },
);
const metadata = new grpc.Metadata({ waitForReady: true });
metadata.set("authorization", `Bearer ${secret("API_KEYS").split(",")[0]}`);
const jwtSecret = Buffer.from(secret("JWT_SECRET"));

/**
 * @param {"Bus" | "Access" | "Inbox"} service
 * @param {string} method
 * @param {object} request
 * @returns {Promise<any>}
 */
export function call(service, method, request) {
  const rpc = /** @type {loader.ServiceDefinition} */ (definitions[`belfry.v1.${service}`])[method];
  if (!rpc) throw new Error(`${service} has no ${method}`);
  return new Promise((resolve, reject) => {
    broker.makeUnaryRequest(
      rpc.path,
      rpc.requestSerialize,
      rpc.responseDeserialize,
      request,
      metadata,
      { deadline: Date.now() + 10_000 },
      (error, reply) => (error ? reject(error) : resolve(reply)),
    );
  });
}

/**
 * @param {string} user
 * @param {string} role
 */
export const tokenFor = (user, role) =>
  new SignJWT({ sub: user, role })
    .setProtectedHeader({ alg: "HS256" })
    .setIssuedAt()
    .setExpirationTime("10m")
    .sign(jwtSecret);
