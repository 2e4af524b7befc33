// The bars above and below the canvas, the warning of unsaved work, and what covers the canvas.

import { counted, find, part, say, toast } from "./dom.js";

/** @import { Desk } from "./desk.js" */
/** @import { Editor } from "./editor.js" */
/** @import { Project } from "./project.js" */
/** @import { Saver } from "./saver.js" */

/**
 * @param {Project} project
 * @param {Editor} editor
 * @param {Desk} desk
 * @param {Saver} saver
 */
export function addBars(project, editor, desk, saver) {
  const render = () => {
    showSaving(project, saver);
    showPicture(project, editor, desk);
  };
  for (const source of [project, desk, saver]) source.addEventListener("change", render);
  project.addEventListener("change", () => showTotals(project));
  editor.addEventListener("change", () => showPicture(project, editor, desk));
  addEventListener("beforeunload", (event) => saver.isClean || event.preventDefault());

  const conflict = () => saver.failures.find((failure) => failure.isConflict)?.sheet;
  part("keep-mine").onclick = () => {
    const sheet = conflict();
    if (sheet) saver.overwrite(sheet).catch(toast);
  };
  part("take-theirs").onclick = () => {
    const sheet = conflict();
    if (!sheet) return;
    saver.abandon(sheet);
    desk.reload([sheet]);
  };
}

/** @param {Project} project */
function showTotals({ pictures, state }) {
  const done = [...pictures.values()].filter((entry) => entry.status === "done").length;
  say("folder", state.name);
  part("saving").title = `The labels are in ${state.folder}`;
  say("totals", `${done.toLocaleString("en")} of ${pictures.size.toLocaleString("en")} done`);
  find("totals-bar", HTMLProgressElement).value = done / pictures.size;
}

/**
 * @param {Project} project
 * @param {Saver} saver
 */
function showSaving(project, saver) {
  const { failures } = saver;
  const failure = failures.find((one) => one.isConflict) ?? failures[0];
  const state = failure ? "Not saved" : saver.isClean ? "Saved" : "Saving…";
  say("saving", state);
  part("saving").dataset.state = state;
  document.title = `${failure ? "Not saved · " : ""}${project.state.name} · rexdet label`;
  part("alarm").hidden = !failure && !project.trouble;
  const pictures = counted(failures.length, "picture");
  say("alarm-title", failure ? `Your changes to ${pictures} are not saved:` : "No connection.");
  say("alarm-text", failure?.message ?? project.trouble);
  part("conflict").hidden = !failure?.isConflict;
}

/**
 * @param {Project} project
 * @param {Editor} editor
 * @param {Desk} desk
 */
function showPicture(project, editor, desk) {
  const { sheet } = editor;
  const shown = sheet?.visible(editor.threshold) ?? [];
  const proposals = shown.filter((shape) => shape.score !== null).length;
  const isDone = !!sheet?.now.finished;
  say("name", project.pictures.get(desk.id ?? "")?.name);
  say("size", sheet && `${sheet.width} × ${sheet.height}`);
  say("zoom", `${Math.round(editor.view.scale * 100)}%`);
  part("is-done").hidden = !isDone;
  part("are-hidden").hidden = editor.showsShapes;
  part("stage").ariaBusy = `${desk.isLoading}`;
  find("undo", HTMLButtonElement).disabled = !sheet?.canUndo;
  find("redo", HTMLButtonElement).disabled = !sheet?.canRedo;
  find("finish", HTMLButtonElement).disabled = !sheet;
  const finishing = proposals ? "Accept, next" : shown.length ? "Done, next" : "Nothing here, next";
  say("finish-text", isDone ? "Next" : finishing);

  const hasProposals = !!sheet?.now.shapes.some((shape) => shape.score !== null);
  const canTake = desk.hasWaitingProposals && !!sheet?.isTouched;
  part("thinning").hidden = !hasProposals;
  part("take-proposals").hidden = !canTake;
  say("proposal-count", counted(proposals, "proposal"));
  say(
    "no-proposals",
    !!sheet && !isDone && !hasProposals && !canTake && whyNone(project, sheet.takesProposals),
  );

  const { duplicates } = project.state.queue;
  const ending = duplicates
    ? `The ${counted(duplicates, "other")} repeat pictures that you have seen.`
    : "Train the detector, or look through the labels once more.";
  part("cover").hidden = !desk.fault && !desk.isAtEnd;
  say("cover-title", desk.isAtEnd ? "Nothing is left to label" : "This picture cannot be opened");
  say("cover-text", desk.isAtEnd ? ending : desk.fault);
  part("cover-train").hidden = part("cover-close").hidden = !desk.isAtEnd;
  part("cover-skip").hidden = desk.isAtEnd;
}

/**
 * @param {Project} project
 * @param {boolean} isWaiting
 */
function whyNone({ state: { assistant }, classes }, isWaiting) {
  if (!isWaiting) return "No proposals";
  if (
    !assistant.available ||
    (!assistant.model && !assistant.activity && assistant.troubles.length)
  ) {
    return "No proposals: see Progress for why";
  }
  return classes.length ? "Proposals are on their way…" : "Add a class to get proposals";
}
