// Bun's own publish and subscribe, driven at its best. It checks no token and builds no frame.

const queued = [];

// Publishing from inside a socket's handler makes Bun send each message by itself.
function drain() {
  for (const lines of queued.splice(0)) {
    for (let i = 0; i + 1 < lines.length; i += 2) server.publish(lines[i], lines[i + 1]);
  }
}

const server = Bun.serve({
  hostname: "127.0.0.1",
  port: 0,
  fetch(request) {
    server.upgrade(request, { data: request.url.endsWith("/publish") });
  },
  websocket: {
    message(socket, message) {
      if (socket.data) {
        if (queued.push(message.split("\n")) === 1) setImmediate(drain);
        return;
      }
      const { id, params } = JSON.parse(message);
      socket.subscribe(params.topic);
      socket.send(JSON.stringify({ jsonrpc: "2.0", id, result: { subscribed: params.topic } }));
    },
  },
});
console.error(`listening on 127.0.0.1:${server.port}`);
