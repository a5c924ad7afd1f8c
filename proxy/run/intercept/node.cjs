// Loaded into each Node process of a run. Node heeds no proxy variable by default, so this leads its
// TLS connections for the upstream's host to the run, and leaves all others alone.
const net = require("node:net");
const tls = require("node:tls");

const [host, port, runPort] = (process.env.RUNIC_NODE_INTERCEPT ?? "").split(" ");
const connect = tls.connect;

tls.connect = function (options, ...rest) {
  const caught = !options?.socket && options?.host?.toLowerCase() === host && `${options.port}` === port;
  const led = caught ? { ...options, socket: net.connect(Number(runPort), "127.0.0.1") } : options;
  return connect.call(this, led, ...rest);
};
