// The live page: asks the daemon for a view a few times a second, and sends Stop.

const PATIENCE = 2500; // ms

let wake = () => {},
  lastAnswer = new Date(),
  signals = {};
const pace = new Pace();
const dashboard = new Dashboard(data.rig, drawNow);

function drawNow() {
  pace.hurry();
  wake();
}

async function ask(path, options = {}, patience = PATIENCE) {
  const response = await fetch(path, { ...options, signal: AbortSignal.timeout(patience) });
  return { ...(await response.json()), code: response.status };
}

function showModeState({ mode, fault, selected, storage_error, stop_error }) {
  const cure = stop_error
    ? "The stop may not have arrived: check the rig."
    : `The rig gets its safe action until \`cqctl arm\` resumes mode ${selected}.`;
  showMode(mode, WHO_ACTS[mode] ?? `${fault?.replace(/\.$/, "") ?? "Stopped"}. ${cure}`);
  say("storage", storage_error ? `Storage: ${storage_error}.` : "", { hide: true });
  if (!WHO_ACTS[mode]) say("unconfirmed", "", { hide: true });
}

function showPresence(isThere) {
  document.body.classList.toggle("gone", !isThere);
  if (isThere) lastAnswer = new Date();
  else showMode("no daemon", "");
  const warning = `The daemon has not answered since ${when(lastAnswer)}. These pictures are old, and Stop may not reach the rig.`;
  say("gone", isThere ? "" : warning, { hide: true });
}

byId("stop").onclick = async () => {
  // A slow rig's loop takes the command between two ticks.
  const request = ask(
    "stop",
    { method: "POST", headers: { "Content-Type": "application/json" } },
    PATIENCE + 1000 * data.rig.h,
  );
  const answer = await request.catch(() => ({ description: "the daemon does not answer." }));
  if (answer.code === 200) showModeState(answer);
  else
    say(
      "unconfirmed",
      `Stop was NOT confirmed: ${answer.description} Check the rig, and use \`cqctl safe\` or its own switch.`,
    );
};

async function refresh() {
  const draws = !document.hidden && pace.takeTurn();
  if (draws) dashboard.controls.follow(signals); // only then, so that the sliders say what the maps show
  const choice = dashboard.controls.read();
  const query = new URLSearchParams([
    ["plane", choice.plane],
    ["span", choice.span],
    ...choice.held.map((stop) => ["held", stop]),
  ]);
  const view = await ask(draws ? `view?${query}` : "status").catch(() => ({}));
  // Another daemon has the port now. With another config, it may not know the slice that was asked for.
  if (view.code === 400 || (view.run && view.run !== data.run)) return location.reload();
  showPresence(view.code === 200);
  if (view.code !== 200) return;
  showModeState(view.status);
  ({ signals } = view.status);
  if (!draws) return;
  const began = performance.now();
  await dashboard.show(view, choice);
  pace.adapt(performance.now() - began, view.status);
  say("sparing", pace.excuse(), { hide: true });
}

document.addEventListener("visibilitychange", drawNow);
for (;;) {
  const pause = new Promise((resolve) => setTimeout((wake = resolve), pace.period));
  await refresh().catch(reportError); // a picture that fails must not freeze the mode
  await pause;
}
