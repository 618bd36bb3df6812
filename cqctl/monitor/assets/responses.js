// The look-ahead's model, in the place of Q's maps.

const STATE_COLOURS = [BLUE, ORANGE, "#15803d", "#7c3aad", "#0e7490", RED];

// The states' curves under `key`. `describe(name, y)` words one of them.
function drawStates(plot, states, key, { xLabel, yLabel, xUnit = 1, describe, isUncertain = false }) {
  const curves = states.map((state) => state[key].map(([x, y]) => [x / xUnit, y]));
  const spreads = states.map(({ uncertainty }) => (isUncertain ? uncertainty : 0));
  const xs = curves.flat().map(([x]) => x),
    ys = curves.flatMap((curve, i) => curve.map(([, y]) => y * (1 + spreads[i])));
  const at = (curve, x) => {
    const after = Math.max(1, curve.findIndex(([place]) => place >= x)),
      [[x0, y0], [x1, y1]] = x > curve.at(-1)[0] ? curve.slice(-2) : curve.slice(after - 1);
    return y0 + ((y1 - y0) * (x - x0)) / (x1 - x0 || 1);
  };
  plot.begin({
    x: [Math.min(...xs), Math.max(...xs)],
    y: rangeOf(ys),
    xLabel,
    yLabel,
    describe: (x) =>
      [`${xLabel} ${number(x)}`, ...states.map(({ name }, i) => describe(name, at(curves[i], x)))].join("\n"),
  });
  curves.forEach((curve, i) => {
    for (const factor of spreads[i] ? [1 - spreads[i], 1 + spreads[i]] : []) {
      const edge = curve.map(([x, y]) => [x, factor * y]);
      plot.line(edge, STATE_COLOURS[i], { alpha: 0.35 });
    }
    plot.line(curve, STATE_COLOURS[i], { width: 2 });
    plot.text(states[i].name, plot.left + 8, plot.top + 10 + 14 * i, { align: "left", colour: STATE_COLOURS[i] });
  });
}

function drawResponses(left, right, action, curves) {
  say("value-title", "Step response");
  say("policy-title", "Actuator");
  say("policy-note", `the effect of ${action} over its range`);
  if (!curves) {
    say("value-note", `to ${action}`);
    for (const plot of [left, right]) plot.excuse("No model of the plant yet.");
    return;
  }
  const { step, states } = curves,
    unit = timeUnit(states[0].response.at(-1)[0]);
  const delays = states.map(({ dead_time }) => duration(dead_time)).join(", ");
  say("value-note", `to ${action} + ${number(step)}; dead time ${delays}`);
  drawStates(left, states, "response", {
    xLabel: `time, ${unit.name}`,
    yLabel: "change",
    xUnit: unit.size,
    describe: (name, change) => `${name} ${number(change)}`,
    isUncertain: true,
  });
  drawStates(right, states, "effect", {
    xLabel: action,
    yLabel: "% of the whole effect",
    describe: (name, share) => `${number(share)}% of its effect on ${name}`,
  });
}
