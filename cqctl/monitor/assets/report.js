// The report: every view is in the file.

const assignments = (parameters) => Object.entries(parameters).map((pair) => pair.join(" = "));

const EVENT_TEXTS = {
  began: ({ run, mode }) => `Run ${run} began in mode ${mode}.`,
  standing: ({ mode, fault }) => (fault ? `Fault: ${fault}` : `Mode ${mode}.`),
  command: ({ parameters }) => `Set ${assignments(parameters).join(", ")}.`,
  evaluation: () => "An evaluation began.",
  trial: ({ pair, driver, parameters }) =>
    `${[`Trial ${pair + 1} of the ${driver}`, ...assignments(parameters)].join(", ")}.`,
  bad_sample: ({ text }) => `Bad sample: ${text}`,
  ended: () => "The run ended.",
};

const dashboard = new Dashboard(data.rig, show);

function show() {
  const choice = dashboard.controls.read();
  const maps = data.maps[[choice.plane, ...choice.held].join()];
  return dashboard.show({ ...data, maps, visits: data.visits[choice.plane] }, choice);
}

const stamp = (seconds) => when(new Date(1000 * seconds));
const { mode, fault, runs } = data.status;
showMode(
  mode ?? "no recording",
  fault ?? (mode ? `The mode at the end of ${runs > 1 ? `the last of ${runs} runs` : "the recording"}.` : ""),
);
say("made", `Report of ${stamp(data.made)}`);
const row = (event) =>
  element(
    "tr",
    {},
    element("td", {}, stamp(event.time)),
    element("td", {}, EVENT_TEXTS[event.kind]?.(event) ?? event.kind),
  );
byId("events").append(...data.events.map(row));
byId("log").hidden = !data.events.length;
dashboard.controls.follow(data.status.signals);
await show();
