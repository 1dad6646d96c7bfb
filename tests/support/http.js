import { once } from "node:events";
import { createServer } from "node:http";

/** Stops a Node HTTP server, and ends its connections. */
export function stopServer(server) {
  server.close();
  server.closeAllConnections();
}

/** Serves `handler` on loopback until the test ends, and returns its origin. */
export async function serve(t, handler) {
  const server = createServer(handler);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => stopServer(server));
  return `http://127.0.0.1:${server.address().port}`;
}
