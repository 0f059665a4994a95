// Shows the view that the address names, and keeps it up to date.
//
// A view has `load(argument)`, `isEmpty(data)`, `render(data)` and `pause(data)`, the milliseconds
// from one load to the next, or null. It may have `enter()` and `leave()`.
"use strict";

const VIEWS = { compare: compareView, trials: trialsView, trial: trialView, ...(!REPORT && { live: liveView }) };
const RETRY_MS = 1000, WAITING_MS = 100;
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
let visit = 0;

function reveal(name) {
  for (const section of document.querySelectorAll("main > section")) section.hidden = section.id !== name;
  if (filters.form) filters.form.hidden = name !== "compare" && name !== "trials";
}

function complain(message) {
  $("#problem").hidden = !message;
  fill($("#problem"), message);
}

/** Load and render a view until another visit begins. A hidden tab asks for nothing. */
async function follow(name, argument) {
  const view = VIEWS[name], mine = ++visit;
  let shown = null, pause;
  while (mine === visit) {
    const began = performance.now();
    try {
      const data = await view.load(argument), text = JSON.stringify(data);
      if (mine !== visit) return;
      const empty = data.empty || view.isEmpty(data);
      complain(null);
      reveal(empty ? "welcome" : name);
      if (empty) view.enter?.();
      else if (text !== shown || view === liveView) await view.render(data);
      await plotlyLoaded;
      if (mine !== visit) return;
      shown = text;
      pause = REPORT ? null : empty ? WAITING_MS : view.pause(data);
      document.body.dataset.shown = empty ? "welcome" : location.hash.slice(1);
    } catch (error) {
      if (mine !== visit) return;
      complain(error.message);
      reveal(null); // what was shown may no longer be true
      view.enter?.();
      shown = null;
      pause = REPORT || view === trialView ? null : RETRY_MS;
    }
    if (pause == null) return;
    await sleep(began + pause - performance.now());
    while (document.hidden) await sleep(WAITING_MS);
  }
}

function route() {
  if (!Object.hasOwn(VIEWS, location.hash.slice(1).split("/")[0])) history.replaceState(null, "", REPORT ? "#compare" : "#live");
  const [name, argument] = location.hash.slice(1).split("/");
  for (const view of Object.values(VIEWS)) view.leave?.();
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.view.split(" ").includes(name) ? "page" : null;
  }
  VIEWS[name].enter?.();
  follow(name, argument);
}

addEventListener("hashchange", () => { scrollTo(0, 0); route(); });
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", route);
filters.onChange(() => { trialsView.page = 0; route(); });
route();
