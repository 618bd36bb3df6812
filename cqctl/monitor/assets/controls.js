// What the user has chosen to look at.

class Controls {
  constructor(rig, onChange) {
    this.rig = rig;
    const offer = (id, labels) => byId(id).append(...labels.map((label) => new Option(label)));
    offer(
      "plane",
      rig.planes.map((plane) => plane.map((axis) => rig.axes[axis].name).join(" × ")),
    );
    offer(
      "action",
      rig.actions.map(({ name }) => name),
    );
    offer(
      "span",
      rig.spans.map((span) => (span ? `Last ${duration(span)}` : "All")),
    );
    offer("measure", rig.measures);
    byId("span").selectedIndex = rig.trail;
    byId("slice").hidden = rig.axes.length < 3;
    byId("action").hidden = rig.actions.length < 2;
    this.sliders = rig.axes.map(({ name }) => {
      const input = element("input", {
        type: "range",
        min: 0,
        max: rig.stops - 1,
        value: (rig.stops - 1) / 2,
      });
      const output = element("output", {});
      input.oninput = () => (byId("follow").checked = false);
      return { input, output, label: byId("sliders").appendChild(element("label", {}, name, input, output)) };
    });
    document.querySelector("main").oninput = onChange;
  }

  // Moves the slice to this state, unless the user has placed it.
  follow(signals) {
    this.rig.axes.forEach(({ name, low, high }, axis) => {
      if (byId("follow").checked && Number.isFinite(signals[name])) {
        this.sliders[axis].input.value = Math.round(
          ((signals[name] - low) / (high - low)) * (this.rig.stops - 1),
        );
      }
    });
  }

  // `held` has a stop for each axis that the plane does not show.
  read() {
    const { rig } = this,
      [plane, action, span] = ["plane", "action", "span"].map((id) => byId(id).selectedIndex);
    this.sliders.forEach(({ input, output, label }, axis) => {
      const { low, high } = rig.axes[axis],
        share = input.value / (rig.stops - 1);
      output.value = number(low * (1 - share) + high * share, 4);
      label.hidden = rig.planes[plane].includes(axis);
    });
    const held = this.sliders.filter(({ label }) => !label.hidden).map(({ input }) => input.value);
    return { plane, held, action, span, measure: byId("measure").value };
  }
}
