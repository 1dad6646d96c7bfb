/** Stops a Node HTTP server, and ends its connections. */
export function stopServer(server) {
  server.close();
  server.closeAllConnections();
}
