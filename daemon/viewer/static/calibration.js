// The rig's calibration steps, each with its instruction and its last report.

import { actionButton, el, field, refill, setText, terms } from "./dom.js";
import { described, filledIn, labelled } from "./format.js";
import { command } from "./link.js";
import { on, state } from "./state.js";

const node = el("div.stack");
export const calibrationPage = { node };
let cards = [];

function card({ name, instruction, optional, options = {} }) {
  const [mark, report, outcome, error] = [el("span.place"), el("dl"), el("p.hint"), el("p.error")];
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
      ? "Measure this step again."
      : done.path
        ? `Saved as ${done.path}`
        : "Measured.";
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
      el("p.hint", {}, instruction),
      ...fields,
      report,
      outcome,
      error,
    ),
    name,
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

on("daemon", async () => {
  const { steps } = await command("calibration_steps").catch(() => ({ steps: [] }));
  state.calibrates = steps.length > 0;
  cards = steps.map(card);
  node.replaceChildren(...cards.map((each) => each.node));
  if (!steps.length) node.append(el("p.hint", {}, "This rig has no calibration steps."));
});

on("event", ({ subject, details }) => {
  if (subject === "calibration_progress")
    cards.find((each) => each.name === details.step)?.progress(details);
});

on("status", (status) => status && cards.forEach((each) => each.show(status.calibration)));
