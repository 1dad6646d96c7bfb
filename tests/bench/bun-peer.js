// Bun's own publish and subscribe, driven at its best. It checks no token and builds no frame.

const REQUEST = '{"jsonrpc":"2.0","id"';
const queued = [];

// Publishing from inside a socket's handler makes Bun send each message by itself.
function later(work) {
  if (queued.push(work) === 1) setImmediate(() => queued.splice(0).forEach((each) => each()));
}

function publishLines(text) {
  const lines = text.split("\n");
  for (let i = 0; i + 1 < lines.length; i += 2) server.publish(lines[i], lines[i + 1]);
}

function publishFrames(bytes, size) {
  for (let at = 0; at < bytes.length; at += size) {
    const topic = bytes.toString("latin1", at + 2, at + 2 + bytes[at + 1]);
    server.publish(topic, bytes.subarray(at, at + size));
  }
}

const { TLS_CERT_FILE: cert, TLS_KEY_FILE: key } = process.env;

const server = Bun.serve({
  tls: cert && { cert: Bun.file(cert), key: Bun.file(key) },
  hostname: "127.0.0.1",
  port: 0,
  fetch(request) {
    server.upgrade(request, { data: { frameBytes: Number(request.url.split("frame_bytes=")[1]) } });
  },
  websocket: {
    message(socket, message) {
      const { frameBytes, topic } = socket.data;
      if (topic && !message.startsWith(REQUEST)) return later(() => socket.publish(topic, message));
      if (frameBytes && typeof message === "string") return later(() => publishLines(message));
      if (frameBytes) return later(() => publishFrames(message, frameBytes));
      const { id, params } = JSON.parse(message);
      socket.data.topic = params.topic;
      socket.subscribe(params.topic);
      socket.send(JSON.stringify({ jsonrpc: "2.0", id, result: { subscribed: params.topic } }));
    },
  },
});
console.error(`listening on ${cert ? "tls://" : ""}127.0.0.1:${server.port}`);
