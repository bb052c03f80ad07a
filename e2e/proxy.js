// A reverse proxy that serves the dashboard under another path, and can misbehave on request.

import { once } from "node:events";
import { createServer, request } from "node:http";
import { connect } from "node:net";

const prefix = "/ops/shop/";
// Trusted types also make it an error to assign any text to innerHTML.
const policy = "default-src 'self'; script-src 'self'; style-src 'self'; require-trusted-types-for 'script'";

/** What the browser itself reports when the proxy or the program is away, or a session has gone. */
export const outageErrors = /WebSocket connection to|net::ERR_|status of (404|410|502)/;

/**
 * @param {string} target The dashboard's own URL, whose path the proxy puts in place of its prefix.
 * @param {{webSockets?: "passed" | "refused" | "cut"}} [options] Those that are cut end just after the handshake.
 */
export async function startProxy(target, { webSockets = "passed" } = {}) {
  const { hostname, port, pathname } = new URL(target);
  const inner = (path) => path.replace(prefix, pathname);
  const sockets = new Set();
  /** The URL of the stream on each socket that has one. */
  const streams = new Map();
  /** Each stream that was passed on. */
  const seen = [];
  /** The URL of every request. */
  const asked = [];
  let down = false;
  /** Matches the URLs whose answers are held back. */
  let stalling = null;
  const held = [];
  const holdIfStalling = (socket, url) => {
    if (!stalling?.test(url)) return;
    socket.cork();
    held.push(socket);
  };
  const track = (transport, req) => {
    seen.push({ transport, url: req.url });
    streams.set(req.socket, req.url);
  };

  const server = createServer((req, res) => {
    asked.push(req.url);
    if (down) return res.writeHead(502).end();
    if (!req.url.startsWith(prefix)) return res.writeHead(404).end();
    if (req.url.includes("heartbeat=")) track("NDJSON", req);
    const headers = { ...req.headers, "x-forwarded-for": "192.0.2.1" };
    const out = request({ hostname, port, method: req.method, path: inner(req.url), headers }, (answer) => {
      answer.on("error", () => res.destroy());
      const pass = () => {
        res.writeHead(answer.statusCode, { ...answer.headers, "content-security-policy": policy }).flushHeaders();
        answer.pipe(res);
      };
      if (stalling?.test(req.url)) held.push({ uncork: pass });
      else pass();
    });
    out.on("error", () => (res.headersSent ? res.destroy() : res.writeHead(502).end()));
    res.on("close", () => out.destroy());
    req.pipe(out);
  });
  server.on("upgrade", (req, socket) => {
    socket.on("error", () => socket.destroy());
    if (down) return socket.destroy();
    if (webSockets === "refused") return socket.end("HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n");
    const out = connect(port, hostname).on("error", () => socket.destroy());
    const headers = Object.entries(req.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    out.write(`GET ${inner(req.url)} HTTP/1.1\r\n${headers.join("")}\r\n`);
    socket.on("close", () => out.destroy());
    if (webSockets === "cut")
      return out.once("data", (data) => socket.end(data.subarray(0, data.indexOf("\r\n\r\n") + 4)));
    track("WebSocket", req);
    holdIfStalling(socket, req.url);
    socket.pipe(out).pipe(socket);
  });
  server.on("connection", (socket) => sockets.add(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${server.address().port}${prefix}`,
    seen,
    asked,
    /** Cuts every stream, as a restart of the proxy would. */
    dropStreams() {
      for (const socket of streams.keys()) socket.destroy();
    },
    /** Passes on no more of any open stream, and closes none, as a firewall that forgot them would. */
    forgetStreams() {
      for (const socket of streams.keys()) socket.cork();
    },
    /** @param {RegExp} urls Holds back their answers, open or to come, until mend. */
    stall(urls) {
      stalling = urls;
      for (const [socket, url] of streams) holdIfStalling(socket, url);
    },
    /** Cuts every connection, and refuses new ones until mend. */
    cut() {
      down = true;
      for (const socket of sockets) socket.destroy();
    },
    mend() {
      [down, stalling] = [false, null];
      for (const answer of held.splice(0)) answer.uncork();
    },
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
