// An application's own authorizer, over either transport.

import { json } from "node:stream/consumers";
import grpc from "@grpc/grpc-js";
import { method } from "./backend.js";
import { serve } from "./http.js";

export const AUTHORIZER_KEY = "test-authorizer-key";

export class Authorizer {
  /** "user resource" to "r" or "rw". */
  rights = new Map();
  batches = [];
  keys = new Set();
  mostAtOnce = 0;
  /** Awaited after the answer has been worked out. It may replace the answer, or throw. */
  hook = async () => {};
  #open = 0;

  static async start(t, transport) {
    const authorizer = new Authorizer();
    const url = await authorizer[transport](t);
    authorizer.settings = { AUTHORIZER_URL: url, AUTHORIZER_KEY };
    return authorizer;
  }

  /** Holds back the next answer. Resolves, once it has been asked for, to what lets it go. */
  holdNext() {
    return new Promise((asked) => {
      this.hook = () => {
        this.hook = async () => {};
        return new Promise((release) => asked(() => release()));
      };
    });
  }

  async #answer({ checks }, authorization) {
    this.keys.add(authorization);
    this.batches.push(checks);
    this.mostAtOnce = Math.max(this.mostAtOnce, ++this.#open);
    const results = checks.map(({ user, resource }) => {
      const rights = this.rights.get(`${user} ${resource}`) ?? "";
      return { read: rights.includes("r"), write: rights.includes("w") };
    });
    try {
      return (await this.hook(checks)) ?? { results };
    } finally {
      this.#open--;
    }
  }

  async http(t) {
    const origin = await serve(t, async (request, response) => {
      try {
        const answer = await this.#answer(await json(request), request.headers.authorization);
        response.end(typeof answer === "string" ? answer : JSON.stringify(answer));
      } catch {
        response.writeHead(403).end();
      }
    });
    return `${origin}/check`;
  }

  async grpc(t) {
    const server = new grpc.Server();
    server.addService(
      { CheckBatch: method("Authorizer.CheckBatch") },
      {
        CheckBatch: ({ request, metadata }, reply) =>
          this.#answer(request, metadata.get("authorization")[0]).then(
            (answer) => reply(null, answer),
            () => reply({ code: grpc.status.PERMISSION_DENIED }),
          ),
      },
    );
    const port = await new Promise((bound) =>
      server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (_, at) =>
        bound(at),
      ),
    );
    t.after(() => server.forceShutdown());
    return `grpc://127.0.0.1:${port}`;
  }
}
