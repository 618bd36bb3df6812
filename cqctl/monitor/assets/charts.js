// The pictures over time, and the histogram of the timing.

const MEASURES = {
  lateness: "from the deadline to the tick's start",
  response: "from the sample to the action",
};

// The table of history.py: by column, each bucket's low, high, mean and count.
class Series {
  constructor({ start, step }, table) {
    const [, columns, length] = table.shape;
    Object.assign(this, { start, step, table, length });
    [this.cost, this.mode, this.jumps] = [3, 2, 1].map((fromEnd) => this.column(columns - fromEnd));
  }

  column(index) {
    const [low, high, mean, count] = [0, 1, 2, 3].map((kind) => this.table.row(kind, index));
    return { low, high, mean, count };
  }

  // An x axis for the last `span` seconds, counted back from the end, or else for all of it.
  axis(span) {
    const total = this.length * this.step,
      length = Math.min(span ?? total, total),
      { name, size } = timeUnit(length);
    const step = this.step / size,
      first = span ? -total / size : 0;
    return {
      x: [first, first + total / size],
      label: span ? `${name} before the latest tick` : `plant time, ${name}`,
      at: (bucket) => first + bucket * step,
      bucket: (x) => Math.floor((x - first) / step),
      write: (x) => `${number(x, 4)} ${name}`,
    };
  }
}

// Tints the times in each mode but learn, and names the mode where there is room.
function shadeModes(plot, rig, series, axis, { named }) {
  const modes = series.mode.high;
  for (let start = 0, end = 1; start < modes.length; start = end++) {
    while (end < modes.length && (modes[end] === modes[start] || Number.isNaN(modes[end]))) end++;
    const mode = rig.modes[modes[start]],
      [from, to] = [axis.at(start), axis.at(end)];
    if (!mode || mode === "learn") continue;
    plot.boxes([[from, to, ...plot.y]], MODE_COLOURS[mode], { alpha: 0.13 });
    const style = { align: "left", colour: MODE_COLOURS[mode] };
    if (named && plot.across(to) - plot.across(from) > 52)
      plot.text(mode, plot.across(from) + 4, plot.top + 8, style);
  }
}

// Over the buckets within `reach` of each, of which the nearer weigh more.
function movingMean({ mean, count }, reach) {
  return Array.from(mean, (_, centre) => {
    let total = 0,
      weights = 0;
    for (let i = Math.ceil(centre - reach); i <= centre + reach; i++) {
      const weight = count[i] * (1 - Math.abs(i - centre) / reach);
      if (weight > 0) [total, weights] = [total + weight * mean[i], weights + weight];
    }
    return total / weights;
  });
}

class Charts {
  constructor(rig) {
    this.rig = rig;
    this.strips = [...rig.signals.map((name) => ({ name })), ...rig.actions].map((strip) => {
      const canvas = element("canvas", { role: "img", ariaLabel: `${strip.name} over time` });
      byId("strips").append(canvas);
      return { ...strip, plot: new Plot(canvas) };
    });
    [this.curve, this.histogram] = ["curve", "histogram"].map((id) => new Plot(byId(id)));
  }

  draw({ series, timing, status }, choice) {
    const { rig } = this,
      shown = series[choice.span];
    const notes = [shown.step > 1.5 * rig.h && `mean and range of each ${duration(shown.step)}`];
    notes.push(rig.undrawn.length && `${rig.undrawn.length} more are not drawn`);
    say("signals-note", notes.filter(Boolean).join("; "));
    this.strips.forEach((_, index) => this.#drawStrip(index, shown, rig.spans[choice.span]));
    this.#drawCurve(series[rig.spans.length - 1]);
    this.#drawHistogram(
      timing[choice.measure],
      status[`${choice.measure}_us`].max * 1e-6,
      MEASURES[choice.measure],
    );
  }

  #drawStrip(index, series, span) {
    const { name, values, plot } = this.strips[index];
    if (!series.length) return plot.excuse(`No ticks of ${name} yet.`);
    const { low, high, mean } = series.column(index),
      axis = series.axis(span),
      colour = values ? ORANGE : BLUE;
    const describe = (x) => {
      const i = axis.bucket(x),
        spread = low[i] < high[i] ? ` (${number(low[i], 5)} to ${number(high[i], 5)})` : "";
      return `${axis.write(x)}\n${name} ${number(mean[i], 5)}${spread}`;
    };
    const below = index === this.strips.length - 1 ? { xLabel: axis.label } : { bottom: 6 };
    plot.begin({ x: axis.x, y: rangeOf(low, high, values ?? []), title: name, describe, ...below });
    shadeModes(plot, this.rig, series, axis, { named: index === 0 });
    plot.boxes(
      Array.from(low, (_, i) => [axis.at(i), axis.at(i + 1), low[i], high[i]]),
      colour,
      { alpha: 0.22 },
    );
    // An action holds until the next tick, so it is drawn in steps.
    const places = values ? [0, 1] : [0.5],
      state = this.rig.axes[index];
    // The mean of a bucket in which an angle wraps round is on the far side of the circle.
    const means = Array.from(mean, (y, i) => (state && wraps(state, low[i], high[i]) ? NaN : y));
    const points = (y, i) => [
      ...(state && wraps(state, means[i - 1], y) ? [[NaN, NaN]] : []),
      ...places.map((place) => [axis.at(i + place), y]),
    ];
    plot.line(means.flatMap(points), colour);
  }

  #drawCurve(series) {
    const plot = this.curve,
      { mean, count } = series.cost;
    if (!count.some(Boolean)) return plot.excuse("No cost measured yet.");
    const axis = series.axis(null),
      { length, step } = series;
    const smooth = movingMean(
      series.cost,
      Math.min(length / 6, Math.max(length / 40, this.rig.smoothing / step)),
    );
    const describe = (x) => `${axis.write(x)}\nmean cost rate ${number(smooth[axis.bucket(x)])}`;
    plot.begin({ x: axis.x, y: rangeOf(mean), xLabel: axis.label, describe });
    shadeModes(plot, this.rig, series, axis, { named: true });
    plot.line(
      Array.from(mean, (y, i) => [axis.at(i + 0.5), y]),
      BLUE,
      { alpha: 0.25 },
    );
    plot.line(
      smooth.map((y, i) => [axis.at(i + 0.5), y]),
      BLUE,
      { width: 2.2 },
    );
  }

  // `cumulative` is [µs, ticks up to that]. Both axes are logarithmic, since the rare late tick is what matters.
  #drawHistogram(cumulative, worst, xLabel) {
    const plot = this.histogram,
      { h } = this.rig;
    if (!worst) return plot.excuse("Nothing measured yet.");
    const edges = cumulative.map(([us]) => Math.log10(us) - 6),
      width = edges[1] - edges[0];
    const counts = cumulative.map(([, upTo], i) => upTo - (cumulative[i - 1]?.[1] ?? 0));
    const x = [edges[0] - width, Math.log10(Math.max(worst, h)) + 2 * width],
      y = [-0.4, Math.log10(Math.max(...counts)) + 0.5];
    const decades = (range, most, write) =>
      ticks(range, most)
        .filter(([at]) => Number.isInteger(at))
        .map(([at]) => [at, write(10 ** at)]);
    const describe = (at) => {
      const i = edges.findIndex((edge) => edge >= at);
      return (
        i >= 0 &&
        `${i ? duration(10 ** edges[i - 1]) : 0} to ${duration(10 ** edges[i])}\n${count(counts[i])} ticks`
      );
    };
    plot.begin({ x, y, xLabel, xTicks: decades(x, 7, duration), yTicks: decades(y, 5, number), describe });
    const bars = counts.map((ticks, i) => [edges[i] - width, edges[i], y[0], Math.log10(ticks)]);
    plot.boxes(
      bars.filter(([from]) => from < Math.log10(h) - 1e-9),
      BLUE,
      { gap: 1 },
    );
    plot.boxes(
      bars.filter(([from]) => from >= Math.log10(h) - 1e-9),
      RED,
      { gap: 1 },
    );
    plot.line(
      y.map((end) => [Math.log10(h), end]),
      RED,
    );
    plot.text("one tick", plot.across(Math.log10(h)) - 4, plot.top + 8, { align: "right", colour: RED });
  }
}
