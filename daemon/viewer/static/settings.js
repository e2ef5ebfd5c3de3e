// The daemon's settings. A change is sent as soon as it is entered.

import { el } from "./dom.js";
import { labelled } from "./format.js";
import { group, rows, valueAt } from "./form.js";
import { command } from "./link.js";
import { on, state } from "./state.js";

const form = el("div");
const problem = el("p.error", { id: "settings-error" });
const again = el("button", {}, "Try again");
const discard = el("button", {}, "Discard");
const refusal = el("div.stack", {}, problem, el("div.row", {}, again, discard));
export const settingsPage = { node: form };

/** Edits that the daemon refused. They go with the next of their table, as some only hold together. */
const unsent = new Set();

function refresh() {
  for (const input of form.querySelectorAll("[name]")) {
    input.classList.toggle("unsent", unsent.has(input) && refusal.isConnected);
    if (!state.status || unsent.has(input) || input.edited) continue;
    const value = valueAt(state.status.settings, input.name);
    if (input.shows !== JSON.stringify(value)) input.write(value);
    input.shows = JSON.stringify(value);
  }
}

form.oninput = ({ target }) => Object.assign(target, { edited: true, shows: undefined });
form.addEventListener("focusout", ({ target }) => (target.edited = false));

const tableOf = (input) => input.name.split(".")[0];

async function submit(target) {
  for (const input of unsent) if (tableOf(input) !== tableOf(target)) unsent.delete(input);
  const sending = [...unsent.add(target)];
  try {
    const { settings } = await command(
      "set",
      Object.fromEntries(sending.map((input) => [input.name, input.read()])),
    );
    Object.assign(state.status ?? {}, { settings });
    sending.forEach((input) => unsent.delete(input));
    refusal.remove();
  } catch (error) {
    problem.textContent = error.message;
    target.closest(".field").after(refusal);
  }
  target.edited = false;
  refresh();
}

form.onchange = ({ target }) => submit(target);
again.onclick = () => submit([...unsent].at(-1));

discard.onclick = () => {
  unsent.clear();
  refusal.remove();
  refresh();
};

on("daemon", async (status) => {
  unsent.clear();
  try {
    const schemas = await command("schema");
    const tables = Object.keys(status.settings).filter(
      (name) => Object.keys(schemas[name]?.properties ?? {}).length,
    );
    const groups = tables.map((name, at) =>
      group(labelled(name)[0], rows(schemas[name], schemas[name], name), at === 0),
    );
    form.replaceChildren(...groups);
    refresh();
  } catch (error) {
    form.replaceChildren(el("p.error", {}, error.message));
  }
});

on("status", refresh);
