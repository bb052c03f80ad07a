// A reverse proxy that serves the dashboard under another path, and can misbehave on request.

import { once } from "node:events";
import { createServer, request } from "node:http";
import { connect } from "node:net";

const prefix = "/ops/shop/";
// Trusted types also make it an error to assign any text to innerHTML.
const policy = "default-src 'self'; script-src 'self'; style-src 'self'; require-trusted-types-for 'script'";

/**
 * @param {string} target The dashboard's own URL, whose path the proxy puts in place of its prefix.
 * @param {{webSockets?: "passed" | "refused" | "cut"}} [options] Those that are cut end just after the handshake.
 */
export async function startProxy(target, { webSockets = "passed" } = {}) {
  const { hostname, port, pathname } = new URL(target);
  const inner = (path) => path.replace(prefix, pathname);
  const sockets = new Set();
  const streams = new Set();
  /** The URL of each stream that was passed on. */
  const seen = [];
  const track = (transport, req) => {
    seen.push({ transport, url: req.url });
    streams.add(req.socket);
  };

  const server = createServer((req, res) => {
    if (!req.url.startsWith(prefix)) return res.writeHead(404).end();
    if (req.url.includes("/events?") || req.url.endsWith("/events")) track("NDJSON", req);
    const headers = { ...req.headers, "x-forwarded-for": "192.0.2.1" };
    const out = request({ hostname, port, method: req.method, path: inner(req.url), headers }, (answer) => {
      res.writeHead(answer.statusCode, { ...answer.headers, "content-security-policy": policy }).flushHeaders();
      answer.on("error", () => res.destroy()).pipe(res);
    });
    out.on("error", () => res.destroy());
    res.on("close", () => out.destroy());
    req.pipe(out);
  });
  server.on("upgrade", (req, socket) => {
    socket.on("error", () => socket.destroy());
    if (webSockets === "refused") return socket.end("HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n");
    const out = connect(port, hostname).on("error", () => socket.destroy());
    const headers = Object.entries(req.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    out.write(`GET ${inner(req.url)} HTTP/1.1\r\n${headers.join("")}\r\n`);
    socket.on("close", () => out.destroy());
    if (webSockets === "cut")
      return out.once("data", (data) => socket.end(data.subarray(0, data.indexOf("\r\n\r\n") + 4)));
    track("WebSocket", req);
    socket.pipe(out).pipe(socket);
  });
  server.on("connection", (socket) => sockets.add(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${server.address().port}${prefix}`,
    seen,
    /** Cuts every stream, as a restart of the proxy would. */
    dropStreams() {
      for (const socket of streams) socket.destroy();
    },
    /** Passes on no more of any open stream, and closes none, as a firewall that forgot them would. */
    forgetStreams() {
      for (const socket of streams) socket.cork();
    },
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
