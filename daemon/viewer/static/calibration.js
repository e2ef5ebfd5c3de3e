// The rig's calibration steps, each with its instruction and its last report.

import { actionButton, el, field, refill, setText, terms } from "./dom.js";
import { described, filledIn, labelled } from "./format.js";
import { command } from "./link.js";
import { on, state } from "./state.js";

const node = el("div.stack");
export const calibrationPage = { node };
let cards = [];
let revision;

function card({ name, optional, options = {} }) {
  const [mark, report, outcome, error] = [el("span.place"), el("dl"), el("p.hint"), el("p.error")];
  const instruction = el("p.hint.instruction");
  const inputs = Object.keys(options).map((key) =>
    el("input", { name: key, placeholder: "default" }),
  );
  let latest = null;
  let known;
  const run = actionButton("Measure", error, async () => {
    outcome.textContent = "Measuring…";
    const done = await command("calibrate", { ...filledIn(inputs), step: name }).finally(() =>
      setText(outcome, ""),
    );
    latest = done.report;
    outcome.textContent = done.repeat
      ? `Now measure again. ${done.instruction ?? ""}`
      : done.path
        ? `Saved as ${done.path}`
        : "Measured.";
    await list();
  });
  const head = el("div.row", {}, el("h3", {}, labelled(name)[0]), el("span.grow", {}, mark), run);
  const fields = inputs.map((input) =>
    field(labelled(input.name)[0], input, labelled(input.name)[1], options[input.name]),
  );
  return {
    node: el(
      "div.item.stack",
      { id: `step-${name}` },
      head,
      instruction,
      ...fields,
      report,
      outcome,
      error,
    ),
    name,
    instruction,
    progress: ({ done, total }) =>
      run.disabled && setText(outcome, `Measuring: ${done} of ${total}`),
    show(calibration) {
      const inForce = calibration?.report[name];
      // Another client may have measured this step since, or loaded another calibration.
      if (inForce && known !== JSON.stringify(inForce)) latest = null;
      known = JSON.stringify(inForce);
      setText(mark, inForce ? "✓ in force" : optional ? "optional" : "");
      mark.classList.toggle("good", Boolean(inForce));
      refill(report, described(latest ?? inForce ?? {}), terms);
    },
  };
}

/** The steps depend on the settings, and an instruction on how far its step has come. */
async function list() {
  const steps = await command("calibration_steps").then(
    (result) => result.steps,
    (error) => (error.code === "unknown_command" ? [] : null),
  );
  if (!steps) return void (revision = undefined);
  state.calibrates = steps.length > 0;
  if (String(steps.map(({ name }) => name)) !== String(cards.map(({ name }) => name))) {
    cards = steps.map(card);
    node.replaceChildren(...cards.map((each) => each.node));
  }
  steps.forEach((step, at) => setText(cards[at].instruction, step.instruction));
  if (!steps.length) node.replaceChildren(el("p.hint", {}, "This rig has no calibration steps."));
}

on("daemon", () => ([cards, revision] = [[], undefined]));

on("event", ({ subject, details }) => {
  if (subject === "calibration") list();
  if (subject === "calibration_progress")
    cards.find((each) => each.name === details.step)?.progress(details);
});

on("status", (status) => {
  if (!status) return;
  for (const each of cards) each.show(status.calibration);
  if (status.revision === revision) return;
  revision = status.revision;
  list();
});
