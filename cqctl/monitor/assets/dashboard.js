// All pictures together. live.js or report.js brings the views that they show.

const data = JSON.parse(byId("data").textContent);

class Dashboard {
  // `onChange` is called when another view is wanted.
  constructor(rig, onChange) {
    this.rig = rig;
    this.controls = new Controls(rig, onChange);
    this.pictures = [new Maps(rig), new Charts(rig)];
    this.turn = 0;
    say("name", rig.name);
    addEventListener("resize", () => this.draw?.());
  }

  async show(view, choice) {
    const turn = ++this.turn,
      opened = async (map) => map && { ...map, levels: await unpack(map.levels) };
    const ready = { ...view, series: {}, maps: await opened(view.maps), visits: await opened(view.visits) };
    for (const [span, packed] of Object.entries(view.series))
      ready.series[span] = new Series(packed, await unpack(packed.table));
    if (turn !== this.turn) return; // a newer view has come meanwhile
    showFigures(this.rig, view.status);
    this.draw = () => this.pictures.forEach((picture) => picture.draw(ready, choice));
    this.draw();
  }
}
