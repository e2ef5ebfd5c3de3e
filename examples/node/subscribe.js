// Prints one line of JSON for each frame of a float32 product.
// Usage: npm install, then: node subscribe.js [PRODUCT] [COUNT] [CONTROL_ENDPOINT]
import { randomUUID } from "node:crypto";
import { decode, encode } from "@msgpack/msgpack";
import { Request, Subscriber } from "zeromq";

const [product = "entropy", count = "10", endpoint = "tcp://127.0.0.1:7811"] = process.argv.slice(2);

const control = new Request({ receiveTimeout: 30000, linger: 0 });
control.connect(endpoint);

async function command(cmd, args = {}) {
  await control.send(encode({ cmd, args }));
  const reply = decode((await control.receive())[0]);
  if (!reply.ok) throw new Error(`${cmd}: ${reply.error.message}`);
  return reply.result;
}

const frames = new Subscriber({ receiveHighWaterMark: 10, receiveTimeout: 30000, linger: 0 });
frames.connect((await command("status")).stream);
const token = randomUUID();
frames.subscribe(product, `~${token}`);
await command("subscribed", { token, products: [product] });

let previous = null;
for (let received = 0; received < Number(count); received++) {
  const [, packed, payload] = await frames.receive();
  const { seq, index, dtype, shape } = decode(packed);
  if (dtype !== "<f4") throw new Error(`${product} is ${dtype}, not float32`);
  // The copy gives the four-byte alignment that a Float32Array needs.
  const values = new Float32Array(new Uint8Array(payload).buffer).filter((v) => !Number.isNaN(v));
  const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
  const missed = previous === null ? 0 : index - previous - 1;
  previous = index;
  console.log(JSON.stringify({ seq, shape, mean, missed }));
}
frames.close();
control.close();
