// The panel that trains the real detector, and offers its report and its ONNX file.

import { counted, find, make, part, refill, say, toast } from "./dom.js";

/** @import { Project } from "./project.js" */
/** @import { Saver } from "./saver.js" */

/**
 * @param {Project} project
 * @param {Saver} saver
 */
export function addTraining(project, saver) {
  const minutes = find("minutes", HTMLInputElement);
  const render = () => showTraining(project, minutes.value);
  project.addEventListener("change", render);
  minutes.addEventListener("input", render);
  part("start-training").addEventListener("submit", async (event) => {
    event.preventDefault();
    if (!(await saver.settled())) return toast("Training starts only when all is saved.");
    await project
      .request("training/start", { minutes: minutes.valueAsNumber || null })
      .catch(toast);
  });
  part("stop-training").onclick = () => project.request("training/stop").catch(toast);
}

/**
 * @param {Project} project
 * @param {string} minutes
 */
function showTraining({ state: { training }, pictures }, minutes) {
  const done = [...pictures.values()].filter((entry) => entry.status === "done");
  const hasBoxes = done.some((entry) => entry.counts.length);
  const { running, impossible, phase, left } = training;
  const intro = `It learns from the ${counted(done.length, "picture")} that you have finished.`;
  say("training-intro", !running && (hasBoxes ? intro : "Finish a picture that has a box first."));
  const elsewhere =
    "To train elsewhere, copy the photos and the labels side by side, as they are here.";
  say("training-impossible", impossible && `${elsewhere}\n\n${impossible}`);
  part("start-training").hidden = running || !!impossible;
  find("train", HTMLButtonElement).disabled = !hasBoxes;

  part("run").hidden = !phase && !training.report;
  say("phase", training.stopping && running ? "Stopping…" : (phase ?? "The last run"));
  say("time-left", running && left && `${left} left`);
  const bar = find("training-bar", HTMLProgressElement);
  bar.hidden = !running;
  if (training.share === undefined) bar.removeAttribute("value");
  else bar.value = training.share;
  part("stop-training").hidden = !running;
  say("training-failure", training.failure);
  const earlier =
    training.earlier && `The files below are from the earlier run, ${training.earlier}.`;
  say("training-score", training.score ?? earlier);
  part("report").hidden = !training.report || running;
  part("onnx").hidden = !training.onnx;
  showCommand("run-command", training.command ?? training.run);
  showCommand(
    "next-command",
    !running && training.next_command + (minutes ? ` --minutes ${minutes}` : ""),
  );
}

/**
 * @param {string} id
 * @param {string | false | null} line
 */
function showCommand(id, line) {
  part(id).hidden = !line;
  const words = (line || "").split(" ");
  refill(part(id), line, () =>
    words.flatMap((word) => [new Text(" "), make("span", {}, word)]).slice(1),
  );
}
