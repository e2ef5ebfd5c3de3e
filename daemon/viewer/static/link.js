// The websocket to the viewer's server; see messages.py. It reconnects by itself.

import { emit, state } from "./state.js";

const RETRY_MS = 700;
const waiting = new Map();
let socket;
let lastId = 0;

export function connect() {
  socket = new WebSocket(`ws://${location.host}/socket`);
  socket.binaryType = "arraybuffer";
  socket.onopen = () => {
    Object.assign(state, { connected: true, status: undefined });
    emit("connected");
  };
  socket.onmessage = ({ data }) => {
    const length = new DataView(data).getUint32(0, true);
    const message = JSON.parse(new TextDecoder().decode(new Uint8Array(data, 4, length)));
    receive({ ...message, payload: new Uint8Array(data, 4 + length) });
  };
  socket.onclose = ({ reason }) => {
    Object.assign(state, { connected: false, problem: reason });
    setStatus(null);
    abandon("The viewer's server stopped before the answer came.");
    setTimeout(reconnect, RETRY_MS);
  };
}

function reconnect() {
  if (document.hidden) document.addEventListener("visibilitychange", reconnect, { once: true });
  else connect();
}

function receive(message) {
  if (message.type === "picture") emit("picture", message);
  if (message.type === "reply") waiting.get(message.id)?.(message);
  if (message.type === "status") {
    state.problem = message.problem;
    setStatus(message.status);
    for (const event of message.events) emit("event", event);
  }
}

function setStatus(status) {
  const restarted = status && status.instance !== state.instance;
  Object.assign(state, { status, statusAt: performance.now() });
  if (restarted) {
    state.instance = status.instance;
    abandon("The daemon restarted before it answered.");
    emit("daemon", status);
  }
  emit("status", status);
}

function abandon(error) {
  for (const settle of waiting.values()) settle({ error });
}

export function send(message) {
  if (state.connected) socket.send(JSON.stringify(message));
}

export function request(message) {
  return new Promise((resolve, reject) => {
    if (!state.connected) throw new Error("The viewer's server is not running.");
    const id = ++lastId;
    waiting.set(id, (reply) => {
      waiting.delete(id);
      if (reply.error) reject(Object.assign(new Error(reply.error), { code: reply.code }));
      else resolve(reply);
    });
    send({ ...message, id });
  });
}

export async function command(name, args = {}) {
  if (!state.status && name !== "stop") throw new Error("The daemon is not answering.");
  return (await request({ type: "command", name, args })).result;
}
