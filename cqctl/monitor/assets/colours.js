const INK = "#1b2430",
  MUTED = "#667385",
  RULE = "#e9edf2",
  BLUE = "#2563c9",
  ORANGE = "#c9601a",
  RED = "#c81e1e";
const MODE_COLOURS = {
  learn: "#15803d",
  frozen: BLUE,
  baseline: "#7c3aad",
  observe: "#0e7490",
  safe: "#b26a00",
  fault: RED,
};
const TOP = 255; // the highest level of a map's pixel

const pixel = (channels) => new Uint32Array(Uint8Array.of(...channels, 255).buffer)[0];

// A pixel for each level, through evenly spaced colours.
function palette(...colours) {
  const stops = colours.map((hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)));
  return Array.from({ length: TOP + 1 }, (_, level) => {
    const place = (level / TOP) * (stops.length - 1),
      below = Math.min(Math.floor(place), stops.length - 2);
    return pixel(
      stops[below].map((from, channel) => from + (stops[below + 1][channel] - from) * (place - below)),
    );
  });
}

const VALUE_COLOURS = palette("#fdf6c3", "#a9dca4", "#45b0a8", "#2c77a8", "#34408b", "#281a4e");
const ACTION_COLOURS = palette("#3a72b8", "#9fc3e3", "#f4f2ee", "#f2b98c", "#d1622b");
const VISIT_COLOURS = palette("#dcebf7", "#86b4e0", "#2f6cc0", "#14275e").with(0, pixel([248, 249, 251]));
