// Inputs made from a JSON schema.

import { el, field, select } from "./dom.js";
import { labelled, parse, typed } from "./format.js";

function resolved(schema, root) {
  const target = schema.$ref ? root.$defs[schema.$ref.split("/").pop()] : {};
  return { ...target, ...schema };
}

/** An input with `read()` and `write(value)`. */
function control(schema, root) {
  const variants = (schema.anyOf ?? [schema]).map((variant) => resolved(variant, root));
  const options = variants.map(
    (v) => v.enum ?? ("const" in v ? [v.const] : { null: [null], boolean: [true, false] }[v.type]),
  );
  if (schema.type === "boolean") {
    const box = el("input", { type: "checkbox" });
    return Object.assign(box, { read: () => box.checked, write: (value) => (box.checked = value) });
  }
  if (options.every(Boolean)) {
    const menu = select(
      Object.fromEntries(options.flat().map((o) => [JSON.stringify(o), String(o ?? "not set")])),
    );
    return Object.assign(menu, {
      read: () => JSON.parse(menu.value),
      write: (v) => (menu.value = JSON.stringify(v)),
    });
  }
  const optional = variants.some((variant) => variant.type === "null");
  const input = el("input", {
    placeholder: optional ? "not set" : "",
    spellcheck: false,
    autocomplete: "off",
  });
  const onlyText = variants.every((variant) => ["string", "null"].includes(variant.type));
  const read = () => (onlyText ? input.value.trim() || null : parse(input.value));
  return Object.assign(input, { read, write: (value) => (input.value = typed(value)) });
}

/** A menu of the kinds of a tagged union, such as a simulator's samples. */
function kindMenu({ propertyName, mapping }) {
  const menu = select(Object.fromEntries(Object.keys(mapping).map((kind) => [kind, kind])));
  return Object.assign(menu, {
    read: () => ({ [propertyName]: menu.value }),
    write: (value) => (menu.value = value?.[propertyName]),
  });
}

/** Rows for a model's fields. Each input is named by its dotted key. */
export function rows(model, root, prefix) {
  return Object.entries(model.properties ?? {}).map(([key, property]) => {
    const schema = resolved(property, root);
    const [label, unit] = labelled(key);
    const name = `${prefix}.${key}`;
    if (schema.properties) return group(label, rows(schema, root, name), true);
    const input = Object.assign(
      schema.discriminator ? kindMenu(schema.discriminator) : control(schema, root),
      { name },
    );
    return field(label, input, unit, [name, schema.description].filter(Boolean).join("\n"));
  });
}

export const group = (title, children, open) =>
  el("details", { open }, el("summary.caption", {}, title), el("div.stack", {}, ...children));

export const valueAt = (values, name) =>
  name.split(".").reduce((inner, key) => inner?.[key], values);
