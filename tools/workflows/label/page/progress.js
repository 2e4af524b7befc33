// Where the work stands: the model, the curve of corrections, and the held-out score.

import { counted, make, part, refill, say, svg } from "./dom.js";

/** @import { AssistantState, Entry, Standing } from "./types.js" */
/** @import { Project } from "./project.js" */

const WINDOW = 10; // pictures that each point of the curve sums
const WORTHWHILE = 0.01; // of AP
const TELLING = 30; // held-out pictures, under which a lack of gain says nothing
const [LEFT, RIGHT, TOP, BOTTOM] = [34, 244, 6, 76];

/** @param {Project} project */
export function showProgress(project) {
  const { assistant, clock } = project.state;
  const { model, activity, available, troubles, standing } = assistant;
  const idle = available ? (project.classes.length ? "None yet" : "It needs a class") : "None";
  say("model", model ?? idle);
  say("activity", activity ? `${activity}…` : trialNote(assistant));
  refill(part("troubles"), troubles, () =>
    troubles.map((text) => make("p", { className: "notice" }, text)),
  );
  refill(part("curve"), clock, () => curve([...project.pictures.values()]));
  part("score").hidden = !standing;
  if (standing) {
    say("ap", standing.ap.toFixed(2));
    const range = `${standing.low.toFixed(2)} to ${standing.high.toFixed(2)}`;
    say("interval", `${range} (95%), on ${counted(standing.pictures, "picture")}`);
    const { style } = part("range");
    style.setProperty("--low", `${standing.low}`);
    style.setProperty("--high", `${standing.high}`);
    style.setProperty("--ap", `${standing.ap}`);
  }
  const waiting = available
    ? "It shows once a few pictures with boxes are done."
    : "It needs a model.";
  say("verdict", standing ? verdict(standing, assistant) : waiting);
}

/** @param {AssistantState} assistant */
function trialNote({ trial }) {
  if (trial.running) return `Trying ${trial.recipe} in the background…`;
  return trial.due ? `${trial.recipe} is tried at ${trial.due} pictures.` : null;
}

/**
 * @param {Standing} standing
 * @param {AssistantState} assistant
 */
function verdict({ gain, earlier_pictures: earlier, pictures }, { model, trial }) {
  if (gain === null) return "It is too early to say whether more labels pay.";
  const change = `${gain < 0 ? "−" : "+"}${Math.abs(gain).toFixed(2)} AP since ${earlier} pictures`;
  if (gain >= WORTHWHILE) return `More labels still pay: ${change}.`;
  if (pictures < TELLING) return `It is too early to say whether more labels pay: ${change}.`;
  if (!model?.startsWith("OWL")) return `More labels have stopped paying: ${change}.`;
  return `OWL-ViT gains little now (${change}), but ${trial.recipe} may.`;
}

/** @param {Entry[]} entries */
function curve(entries) {
  const done = entries.filter((entry) => entry.status === "done" && entry.order);
  done.sort((a, b) => a.order - b.order);
  const points = done.flatMap((_, place) => {
    const recent = done.slice(Math.max(0, place + 1 - WINDOW), place + 1);
    const corrected = recent.reduce((sum, entry) => sum + entry.corrected, 0);
    const proposed = corrected + recent.reduce((sum, entry) => sum + entry.accepted, 0);
    return proposed ? [{ place, corrected, proposed, pictures: recent.length }] : [];
  });
  const last = points.at(-1);
  if (!last) return [make("p", { className: "soft" }, "No picture with proposals is done yet.")];
  const x = (/** @type {number} */ n) => LEFT + ((RIGHT - LEFT) * n) / Math.max(done.length - 1, 1);
  const y = (/** @type {number} */ share) => BOTTOM - (BOTTOM - TOP) * share;
  const line = points.map((one) => `${x(one.place)},${y(one.corrected / one.proposed)}`).join(" ");
  const share = last.corrected / last.proposed;
  const summary = `${last.corrected} of ${last.proposed} in the last ${counted(last.pictures, "picture")}`;
  const chart = svg(
    "svg",
    { viewBox: "0 0 250 94", role: "img", "aria-label": summary },
    ...[0, 0.5, 1].flatMap((level) => [
      svg("line", { x1: LEFT, x2: RIGHT, y1: y(level), y2: y(level) }),
      svg("text", { x: LEFT - 5, y: y(level) + 3, "text-anchor": "end" }, `${level * 100}%`),
    ]),
    svg("text", { x: LEFT, y: 90 }, "1"),
    svg("text", { x: RIGHT, y: 90, "text-anchor": "end" }, counted(done.length, "picture")),
    svg("polyline", { points: line }),
    svg("circle", { cx: x(last.place), cy: y(share), r: 3 }),
  );
  const figure = make("strong", { className: "figure" }, `${Math.round(100 * share)}%`);
  return [make("p", {}, figure, make("span", { className: "soft" }, summary)), chart];
}
