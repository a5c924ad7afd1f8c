// Loaded into each Node process of a run. Node heeds no proxy variable by default, so this turns its TLS
// connections for the caught hosts into tunnels through the run's proxy, and leaves all others alone.
const net = require("node:net");
const tls = require("node:tls");

const { port, heads } = JSON.parse(process.env.RUNIC_TUNNELS ?? '{"heads": {}}');
const connect = tls.connect;

tls.connect = function (options, ...rest) {
  const head = !options?.socket && heads[`${options?.host?.toLowerCase()}:${options?.port}`];
  if (!head) return connect.call(this, options, ...rest);
  const socket = net.connect(port, "127.0.0.1");
  socket.write(head);
  return connect.call(this, { ...options, socket }, ...rest);
};
