// The queue of `audit`'s findings: each is shown on its picture, to accept or to dismiss.

import { counted, find, make, part, refill, say, toast } from "./dom.js";
import { overlap, sizeOf } from "./geometry.js";
import { keypointOf } from "./keypoints.js";
import { withCorners } from "./rotated.js";
import { keyed } from "./sheet.js";

/** @import { Desk } from "./desk.js" */
/** @import { Editor } from "./editor.js" */
/** @import { Finding, Place, Point, Shape } from "./types.js" */
/** @import { Project } from "./project.js" */
/** @import { Saver } from "./saver.js" */
/** @import { Sheet } from "./sheet.js" */

const SAME_BOX = 0.9; // IoU

/** @type {Record<Finding["kind"], (finding: Finding) => [string, string]>} what is wrong; the cure */
const WORDS = {
  wrong_class: ({ label, suggested }) => [`This ${label} looks like ${suggested}`, "Change it"],
  missing: ({ suggested }) => [`This ${suggested} has no box`, "Add it"],
  loose: ({ label }) => [`This box of ${label} fits badly`, "Move it"],
  duplicate: ({ label }) => [`This ${label} has two boxes`, "Delete one"],
  spurious: ({ label }) => [`There seems to be no ${label} here`, "Delete it"],
};

export class Review {
  /** @type {Finding | null} the one that is shown */
  current = null;
  #isSettling = false;
  #project;
  #editor;
  #desk;
  #saver;

  /**
   * @param {Project} project
   * @param {Editor} editor
   * @param {Desk} desk
   * @param {Saver} saver
   */
  constructor(project, editor, desk, saver) {
    this.#project = project;
    this.#editor = editor;
    this.#desk = desk;
    this.#saver = saver;
    project.addEventListener("change", () => this.render());
    desk.addEventListener("change", () => {
      if (this.current && this.current.picture !== desk.id) this.leave();
    });
    part("audit-quickly").onclick = () => this.#audit(false);
    part("audit").onclick = () => this.#audit(true);
  }

  /** @param {Finding | undefined} finding */
  async show(finding = this.#project.state.review.first[0]) {
    this.leave();
    if (!finding) return toast("There is no finding to review.");
    await this.#desk.open(finding.picture);
    if (this.#desk.id !== finding.picture) return;
    this.current = finding;
    const [doubted, better] = placesOf(finding);
    this.#editor.spotlight = { doubted, suggested: finding.kind === "duplicate" ? null : better };
    this.#editor.view.focus(finding.box);
    this.#editor.redraw();
    this.render();
  }

  leave() {
    this.current = this.#editor.spotlight = null;
    this.#editor.redraw();
    this.render();
  }

  /** @param {boolean} isAccepted */
  async settle(isAccepted) {
    const finding = this.current;
    if (!finding || this.#isSettling) return;
    this.#isSettling = true;
    try {
      const { sheet } = this.#desk;
      if (isAccepted && sheet && !mend(this.#editor, sheet, finding))
        toast("That box has been changed already.");
      if (!(await this.#saver.settled())) return; // the finding stays until its change is on disk
      await this.#project.request("review/settle", { finding: finding.id });
      await this.show();
    } catch (error) {
      toast(error);
    } finally {
      this.#isSettling = false;
    }
  }

  render() {
    const { review, training } = this.#project.state;
    const { running, count, first } = review;
    const canTrain = !training.impossible;
    say("review-count", count ? `${count}` : null);
    const left = count
      ? `${counted(count, "finding")}, the likeliest first.`
      : "No finding is left.";
    const intro = "A detector can point out labels that are probably wrong.";
    const need =
      canTrain || review.has_checkpoint ? "" : " Without MXNet, that needs --checkpoint.";
    say("review-intro", running ? review.line : count === null ? intro + need : left);
    say("review-failure", [review.failure, ...review.warnings].filter(Boolean).join("\n\n"));
    part("review-bar").hidden = !running;
    part("begin-review").hidden = !count || !!this.current;
    part("audit").hidden = part("audit-note").hidden = running || !canTrain;
    part("audit-quickly").hidden = running || !review.has_checkpoint;
    refill(part("findings"), [first, this.current?.id], () =>
      first.map((finding) => {
        const properties = {
          onclick: () => this.show(finding),
          ariaCurrent: `${finding.id === this.current?.id}`,
        };
        const name = this.#project.pictures.get(finding.picture)?.name;
        const words = WORDS[finding.kind](finding)[0];
        return make("li", {}, make("button", properties, words, make("small", {}, name)));
      }),
    );
    part("finding").hidden = !this.current;
    if (this.current) {
      const [fault, cure] = WORDS[this.current.kind](this.current);
      say("finding-text", fault);
      say("finding-cure", cure);
      find("accept-finding", HTMLButtonElement).disabled = !this.#desk.sheet;
    }
  }

  /** @param {boolean} folds */
  async #audit(folds) {
    if (!(await this.#saver.settled())) return toast("An audit starts only when all is saved.");
    await this.#project.request("review/start", { folds }).catch(toast);
  }
}

/** @type {(finding: Finding) => [Place, Place | null]} what is in doubt, and what is suggested */
const placesOf = ({ box, corners, suggested_box, suggested_corners }) => [
  { box, corners },
  suggested_box && { box: suggested_box, corners: suggested_corners },
];

/**
 * Returns a shape in the place that is suggested. Its outline and keypoints stay on what they mark.
 * @param {Shape} shape
 * @param {Place} better
 * @returns {Shape}
 */
function refitted(shape, { box, corners }) {
  if (corners && !shape.outline?.length) return { ...shape, ...withCorners(corners) };
  // Some tools write a rotated box as a polygon.
  if (corners && shape.outline?.flat().length === 4) return { ...shape, box, outline: [corners] };
  if (!shape.corners) return { ...shape, box };
  // A detector of upright boxes tells no angle, so the corners are stretched to fill its box.
  const [[left, top], [width, height], [newWidth, newHeight]] = [
    shape.box,
    sizeOf(shape.box),
    sizeOf(box),
  ];
  /** @type {Point[]} */
  const stretched = shape.corners.map(([x, y]) => [
    box[0] + ((x - left) * newWidth) / width,
    box[1] + ((y - top) * newHeight) / height,
  ]);
  return { ...shape, ...withCorners(stretched) };
}

/**
 * Makes the change that a finding suggests. Returns false if its box is no longer as it was.
 * @param {Editor} editor
 * @param {Sheet} sheet
 * @param {Finding} finding
 */
function mend(editor, sheet, finding) {
  const [{ kind, label, suggested }, [doubted, better]] = [finding, placesOf(finding)];
  const [shape, twin] = sheet.now.shapes
    .filter((one) => one.label === (label ?? suggested) && overlap(one, doubted) >= 0.5)
    .sort((a, b) => overlap(b, doubted) - overlap(a, doubted));
  if (kind === "missing") {
    if (shape || !suggested) return false;
    const added = keyed({ label: suggested, box: doubted.box, score: null });
    sheet.add([refitted(added, doubted)]);
    return true;
  }
  if (!shape || overlap(shape, doubted) < SAME_BOX) return false;
  if (kind === "wrong_class") sheet.replace([editor.reclassed(shape, suggested ?? shape.label)]);
  else if (kind === "loose") sheet.replace([better ? refitted(shape, better) : shape]);
  else if (kind === "spurious") sheet.remove([shape]);
  else if (!twin) return false;
  else {
    // The audit looks only at boxes, so the one that goes may be the one that has the points.
    const lacking = (shape.keypoints ?? []).filter(({ name }) => !keypointOf(twin, name));
    const keypoints = [...(twin.keypoints ?? []), ...lacking];
    if (lacking.length) sheet.replace([{ ...twin, keypoints }]);
    sheet.remove([shape]);
  }
  return true;
}
