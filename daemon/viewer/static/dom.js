// Building the page. Text only ever goes in as text nodes, never as markup.

import { unitName } from "./format.js";

export const byId = (id) => document.getElementById(id);

/** `el("button.quiet", { onclick }, "Auto")` */
export function el(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

/** Leaves the node alone if nothing changed, which spares the browser a layout. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Rebuilds the children only if `facts` differ from last time. */
export function refill(node, facts, build) {
  const key = JSON.stringify(facts);
  if (node.filledWith !== key) node.replaceChildren(...build(facts));
  node.filledWith = key;
}

export const button = (label, onclick, title = "") => el("button", { onclick, title }, label);

export function press(node, pressed) {
  if (node.ariaPressed !== String(pressed)) node.ariaPressed = String(pressed);
}

export function select(options, properties = {}) {
  const nodes = Object.entries(options).map(([value, label]) => el("option", { value }, label));
  return el("select", properties, ...nodes);
}

export function field(label, input, unit = "", title = "") {
  const name = el("span", {}, label, unit && el("small", {}, unitName(unit)));
  return el("label.field", { title: title || label }, name, input);
}

/** The children of a `<dl>`. */
export const terms = (pairs) => pairs.flatMap(([k, v]) => [el("dt", {}, k), el("dd", {}, v)]);

let toastTimer;
export function toast(error) {
  const node = Object.assign(byId("toast"), { textContent: error.message, hidden: false });
  node.onclick = () => (node.hidden = true);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(node.onclick, 12000);
}

/** A button that is disabled while its `work` runs, and shows that work's error in `errorNode`. */
export function actionButton(label, errorNode, work) {
  const trigger = button(label, async () => {
    errorNode.textContent = "";
    trigger.disabled = true;
    try {
      await work();
    } catch (error) {
      errorNode.textContent = error.message;
    } finally {
      trigger.disabled = false;
    }
  });
  return trigger;
}

/** `pages` maps a title to `{ node, shown() }`. */
export function tabs(root, pages) {
  const buttons = Object.keys(pages).map((title) => button(title, () => open(title)));
  const body = el("section");
  function open(title) {
    for (const node of buttons) press(node, node.textContent === title);
    body.replaceChildren(pages[title].node);
    pages[title].shown?.();
  }
  root.replaceChildren(el("nav", {}, ...buttons), body);
  open(Object.keys(pages)[0]);
}

/** Keeps a canvas at the screen's resolution. `resized` gets its size in CSS pixels. */
export function fitCanvas(canvas, resized) {
  const observer = new ResizeObserver(([{ contentRect: box }]) => {
    if (!canvas.isConnected) return observer.disconnect();
    if (!box.width || !box.height) return;
    canvas.width = Math.round(box.width * devicePixelRatio);
    canvas.height = Math.round(box.height * devicePixelRatio);
    canvas.getContext("2d", { alpha: false }).scale(devicePixelRatio, devicePixelRatio);
    resized(box.width, box.height);
  });
  observer.observe(canvas);
}

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  const stamp = new Date().toISOString().slice(0, 19).replaceAll(/[-:]/g, "");
  el("a", { href, download: `stokesd-${stamp}Z-${name}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

const style = getComputedStyle(document.documentElement);
const names = "well card text soft faint accent good warn sans".split(" ");
export const theme = Object.fromEntries(names.map((n) => [n, style.getPropertyValue(`--${n}`)]));
