// Numbers as text, and text as elements. No text is ever parsed as HTML.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Left alone if unchanged, so that it can be selected and is not read aloud again. No text hides it.
function say(id, text, { hide = false } = {}) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
  byId(id).hidden = hide && !text;
}

function number(value, digits = 3) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value),
    rounded = Number(value.toPrecision(digits));
  const text = size && (size < 1e-4 || size >= 1e6) ? rounded.toExponential().replace("+", "") : `${rounded}`;
  return text.replace(/^-/, "−");
}

const count = (value) => value.toLocaleString("en");
const when = (date) => date.toLocaleString("sv"); // the locale that writes 2025-12-31 23:59:59
const percent = (share) => (share === null ? "–" : `${number(100 * share)}%`);

const TIME_UNITS = [
  ["d", 86400, 3],
  ["h", 3600, 3],
  ["min", 60, 5],
  ["s", 1, 1],
  ["ms", 1e-3, 1],
  ["µs", 1e-6, 0],
];

function timeUnit(seconds) {
  const [name, size] = TIME_UNITS.find(([, size, least]) => seconds >= size * least);
  return { name, size };
}

function duration(seconds) {
  const { name, size } = timeUnit(seconds || 1);
  return `${number(seconds / size)} ${name}`;
}

// The other half of packing.py. `row(i, j)` is the part of the array under those first indices.
async function unpack({ type, shape, data }) {
  const letters = atob(data),
    bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  const all = new { uint8: Uint8Array, float64: Float64Array }[type](
    await new Response(stream).arrayBuffer(),
  );
  const part = (whole, index, axis) => {
    const length = whole.length / shape[axis];
    return whole.subarray(index * length, (index + 1) * length);
  };
  return { shape, row: (...indices) => indices.reduce(part, all) };
}
