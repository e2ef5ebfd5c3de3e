// Numbers and names as people read them, and as they type them.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function number(value, digits = 4) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (Number.isInteger(value) && size < 1e9) return String(value);
  if (size < 1e-3 || size >= 1e6) return value.toExponential(digits - 1);
  return size >= 10 ** (digits - 1) ? value.toFixed(0) : value.toPrecision(digits);
}

/** A unit that is a phrase is left to the colour bar. */
export const withUnit = (text, unit) =>
  unit === "°" ? `${text}°` : unit.includes(" ") ? text : `${text} ${unit}`.trim();

/** For where a unit stands alone, and "°" would be lost. */
export const unitName = (unit) => (unit === "°" ? "deg" : unit);

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function duration(seconds) {
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

export function bytes(count) {
  const power = clamp(Math.floor(Math.log10(count || 1) / 3), 0, 4);
  return `${number(count / 1000 ** power, 3)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** Any plain value on one line. */
export function plain(value) {
  if (value == null) return "–";
  if (typeof value === "number") return String(Number(number(value)));
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.map(plain).join(", ") || "none";
  if (typeof value === "string") return value;
  return Object.entries(value)
    .map(([key, inner]) => `${key} ${plain(inner)}`)
    .join(", ");
}

const UNITS = {
  deg: "°",
  rad: "rad",
  nm: "nm",
  um: "µm",
  mm: "mm",
  s: "s",
  hz: "Hz",
  db: "dB",
  px: "px",
};

/** `min_snr_db` gives `["Min SNR", "dB"]`. */
export function labelled(key) {
  const words = key.split("_");
  let unit = words.length > 1 && Object.hasOwn(UNITS, words.at(-1)) ? UNITS[words.pop()] : "";
  if (unit && words.length > 1 && words.at(-1) === "per") unit = words.pop() && `1/${unit}`;
  if (unit.startsWith("1/") && words.length > 1 && Object.hasOwn(UNITS, words.at(-1))) {
    unit = UNITS[words.pop()] + unit.slice(1);
  }
  const text = words
    .join(" ")
    .replace(/\b(snr|dopu|rms|fwhm|psf)\b/g, (word) => word.toUpperCase());
  return [text.length > 1 ? text[0].toUpperCase() + text.slice(1) : text, unit];
}

/** A map as pairs of label and text. */
export const described = (values) =>
  Object.entries(values)
    .filter(([, value]) => value != null && value !== "")
    .map(([key, value]) => [labelled(key)[0], withUnit(plain(value), labelled(key)[1])]);

/** What `parse` reads back unchanged. */
export function typed(value) {
  if (value == null) return "";
  if (Array.isArray(value) && value.length > 1 && value.every(Number.isFinite))
    return value.join(", ");
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** Nothing, a number, numbers between commas, JSON, or else the text; the daemon judges it. */
export function parse(text) {
  const trimmed = text.trim();
  if (!trimmed) return null;
  const parts = trimmed.split(/\s*,\s*|\s+/).map((part) => (part ? Number(part) : NaN));
  if (parts.every(Number.isFinite)) return parts.length === 1 ? parts[0] : parts;
  try {
    return JSON.parse(trimmed, (_, value) => (Math.abs(value) === Infinity ? trimmed : value));
  } catch {
    return trimmed;
  }
}

/** The values of those inputs that are not empty, by name. */
export const filledIn = (inputs) =>
  Object.fromEntries(
    inputs.filter((input) => input.value.trim()).map((input) => [input.name, parse(input.value)]),
  );

/** The largest of 1, 2 and 5 times a power of ten that is at most `limit`. */
export function roundDown(limit) {
  const power = 10 ** Math.floor(Math.log10(limit));
  return power * ([5, 2].find((factor) => factor * power <= limit) ?? 1);
}

/** At most `most` intervals' worth of round values, each with its label. */
export function ticks(low, high, most, step = roundDown((2.5 * (high - low)) / most)) {
  const first = Math.ceil(low / step - 1e-6);
  const count = clamp(Math.floor(high / step + 1e-6) - first + 1, 0, 50) || 0;
  const decimals = clamp(-Math.floor(Math.log10(step) + 1e-9), 0, 12);
  return Array.from({ length: count }, (_, at) => {
    const value = (first + at) * step;
    const long = decimals > 4 || Math.abs(value) >= 1e5;
    const text =
      long && value ? Number(value.toPrecision(3)).toExponential() : value.toFixed(decimals);
    return [value, text.replace("-", "−")];
  });
}
