// An application's own authorizer and moderator, over either transport.

import { text } from "node:stream/consumers";
import grpc from "@grpc/grpc-js";
import { method } from "./backend.js";
import { serve } from "./http.js";

export const AUTHORIZER_KEY = "test-authorizer-key";
export const MODERATOR_KEY = "test-moderator-key";

class Hook {
  batches = [];
  /** The requests over HTTP, as they arrived. */
  bodies = [];
  keys = new Set();
  mostAtOnce = 0;
  /** Awaited after the answer has been worked out. It may replace the answer, or throw. */
  hook = async () => {};
  #open = 0;

  static async start(t, transport) {
    const hook = new this();
    hook.settings = hook.settingsFor(await hook[transport](t));
    return hook;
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

  async #answer(request, authorization) {
    const questions = request[this.list];
    this.keys.add(authorization);
    this.batches.push(questions);
    this.mostAtOnce = Math.max(this.mostAtOnce, ++this.#open);
    try {
      const results = questions.map((question) => this.decide(question));
      return (await this.hook(questions)) ?? { results };
    } finally {
      this.#open--;
    }
  }

  async http(t) {
    const origin = await serve(t, async (request, response) => {
      try {
        const body = await text(request);
        this.bodies.push(body);
        const answer = await this.#answer(JSON.parse(body), request.headers.authorization);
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
      { Call: method(this.rpc) },
      {
        Call: ({ request, metadata }, reply) =>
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

export class Authorizer extends Hook {
  rpc = "Authorizer.CheckBatch";
  list = "checks";
  /** "user resource" to "r" or "rw". */
  rights = new Map();

  settingsFor = (url) => ({ AUTHORIZER_URL: url, AUTHORIZER_KEY });

  decide({ user, resource }) {
    const rights = this.rights.get(`${user} ${resource}`) ?? "";
    return { read: rights.includes("r"), write: rights.includes("w") };
  }
}

export class Moderator extends Hook {
  rpc = "Moderator.ReviewBatch";
  list = "publications";
  /** Gives the result for one publication. A test may replace it, and it may throw. */
  decide = () => ({ allow: true });

  settingsFor = (url) => ({ MODERATOR_URL: url, MODERATOR_KEY });
}
