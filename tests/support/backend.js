// A backend: the gRPC API through an independent client library.

import { readdirSync } from "node:fs";
import { join } from "node:path";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";
import { ROOT } from "./process.js";

export const Status = grpc.status;

const definitions = loader.loadSync(
  readdirSync(join(ROOT, "proto/belfry/v1")).map((file) => `belfry/v1/${file}`),
  {
    includeDirs: [join(ROOT, "proto")],
    keepCase: true,
    defaults: true,
    longs: Number,
    enums: String,
  },
);

export const timestamp = (ms) => ({ seconds: Math.floor(ms / 1000), nanos: (ms % 1000) * 1e6 });

/** A JSON value as a google.protobuf.Value. */
function toValue(value) {
  if (value === null) return { nullValue: 0 };
  if (Array.isArray(value)) return { listValue: { values: value.map(toValue) } };
  if (typeof value === "object") return { structValue: toStruct(value) };
  return {
    [{ number: "numberValue", string: "stringValue", boolean: "boolValue" }[typeof value]]: value,
  };
}

export const toStruct = (object) => ({
  fields: Object.fromEntries(Object.entries(object).map(([key, value]) => [key, toValue(value)])),
});

/** A publication whose body is `data`, as JSON text. */
export const event = (topic, data = {}, name = "tick") => ({
  topics: [topic].flat(),
  event: name,
  json: JSON.stringify(data),
});

/** `name` is Method, for the Bus, or Service.Method. */
export function method(name) {
  const [service, call] = name.includes(".") ? name.split(".") : ["Bus", name];
  return definitions[`belfry.v1.${service}`][call];
}

/** The paths of the calls that backends make, or of the unary ones among them. */
export const backendPaths = ({ unary = false } = {}) =>
  Object.entries(definitions)
    .filter(([name, { format }]) => !format && !/Link|Authorizer|Moderator/.test(name))
    .flatMap(([, service]) => Object.values(service))
    .filter((rpc) => !(unary && rpc.responseStream))
    .map((rpc) => rpc.path);

// A Buffer goes out as it is, so that a test can send what no library would write.
const serializer =
  ({ requestSerialize }) =>
  (request) =>
    Buffer.isBuffer(request) ? request : requestSerialize(request);

export class Backend {
  #clients = new Map();
  #clientFor;
  #streams = [];
  #metadata = new grpc.Metadata();

  /**
   * `address` may be a function of the call's path. `tls` has `ca`, and may have a client's `key`
   * and `cert`.
   */
  constructor(address, key, tls) {
    const credentials = tls
      ? grpc.credentials.createSsl(tls.ca, tls.key, tls.cert)
      : grpc.credentials.createInsecure();
    const options = {
      "grpc.use_local_subchannel_pool": 1,
      "grpc.enable_http_proxy": 0,
      "grpc.enable_retries": 0,
    };
    this.#clientFor = (path) => {
      const target = typeof address === "function" ? address(path) : address;
      if (!this.#clients.has(target)) {
        this.#clients.set(target, new grpc.Client(target, credentials, options));
      }
      return this.#clients.get(target);
    };
    if (key) this.#metadata.set("authorization", `Bearer ${key}`);
  }

  call(name, request = {}, { timeout = 30_000 } = {}) {
    const rpc = method(name);
    return new Promise((resolve, reject) => {
      this.#clientFor(rpc.path).makeUnaryRequest(
        rpc.path,
        serializer(rpc),
        rpc.responseDeserialize,
        request,
        this.#metadata,
        { deadline: Date.now() + timeout },
        (error, reply) => (error ? reject(error) : resolve(reply)),
      );
    });
  }

  publish(topic, data, name) {
    return this.call("Publish", event(topic, data, name));
  }

  /** A stream whose `send` resolves to the reply to that message. */
  stream(name = "PublishStream") {
    const rpc = method(name);
    const stream = this.#clientFor(rpc.path).makeBidiStreamRequest(
      rpc.path,
      serializer(rpc),
      rpc.responseDeserialize,
      this.#metadata,
    );
    const waiting = [];
    stream.on("data", (reply) => waiting.shift()?.resolve(reply));
    stream.on("error", (error) => waiting.splice(0).forEach(({ reject }) => reject(error)));
    stream.send = (message) =>
      new Promise((resolve, reject) => {
        waiting.push({ resolve, reject });
        stream.write(message);
      });
    return stream;
  }

  /** Every page of a listing. */
  async pages(name, request) {
    const pages = [];
    do {
      pages.push(await this.call(name, { ...request, page_token: pages.at(-1)?.next_page_token }));
    } while (pages.at(-1).next_page_token);
    return pages;
  }

  /** Resolves at `ready`. The later messages collect in `messages`. */
  async watch(topics) {
    const { path, requestSerialize, responseDeserialize } = method("Watch");
    const stream = this.#clientFor(path).makeServerStreamRequest(
      path,
      requestSerialize,
      responseDeserialize,
      { topics },
      this.#metadata,
    );
    this.#streams.push(stream);
    const messages = [];
    await new Promise((resolve, reject) => {
      stream
        .on("error", reject)
        .on("data", (message) => (message.ready ? resolve() : messages.push(message)));
    });
    return { stream, messages };
  }

  close() {
    for (const stream of this.#streams) stream.cancel();
    for (const client of this.#clients.values()) client.close();
  }
}
