// What the server sends, as annotations.py and api.py define it.

/** @typedef {[number, number]} Point */
/** @typedef {[number, number, number, number]} Box x1 y1 x2 y2, pixels of the upright picture */

/** @typedef {{name: string, at: Point, hidden: boolean}} Keypoint */
/** @typedef {{names: string[], links: number[][]}} Skeleton the keypoints of a class */
/** @typedef {{box: Box, clicks: {x: number, y: number, adds: boolean}[]}} Prompt */

/**
 * @typedef {{state: "done", outline: number[][], box: Box}
 *   | {state: "waiting", note: string}
 *   | {state: "failed", note: string}} Outlining the answer to a prompt
 */

/**
 * One object. Shapes are never changed, only replaced, which is what makes undo simple.
 * @typedef {object} Shape
 * @property {number} key tells it from the others in this page; the server ignores it
 * @property {string} label
 * @property {Box} box
 * @property {number | null} score a proposal's; null for a person's shape
 * @property {string | null} [ignored]
 * @property {Point[][] | null} [outline] polygons
 * @property {boolean} [outline_by_model] until a person edits it
 * @property {Point[] | null} [corners] of a rotated box, in order around it
 * @property {Keypoint[]} [keypoints]
 * @property {Prompt} [prompt] from which SAM has made its outline; the server ignores it
 * @property {unknown[]} [entries] what it was read from, which goes back as it came
 */

/** @typedef {Pick<Shape, "box" | "corners">} Place where an object is */

/**
 * @typedef {object} Annotation
 * @property {Shape[]} shapes
 * @property {boolean} finished
 * @property {boolean} offered
 * @property {number} accepted
 * @property {number} corrected
 */

/**
 * @typedef {object} Opened
 * @property {number} width
 * @property {number} height
 * @property {string} version
 * @property {number} preview the longer side of the preview
 * @property {number} tile
 * @property {Annotation} annotation
 * @property {string} revision
 * @property {Shape[] | null} proposals
 */

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} name
 * @property {"todo" | "begun" | "done" | "damaged"} status
 * @property {[string, number][]} counts
 * @property {number} order
 * @property {number} accepted
 * @property {number} corrected
 */

/**
 * @typedef {object} Standing
 * @property {number} ap
 * @property {number} low
 * @property {number} high
 * @property {number} pictures
 * @property {number | null} gain
 * @property {number | null} earlier_pictures
 */

/**
 * @typedef {object} AssistantState
 * @property {string | null} model
 * @property {string | null} activity
 * @property {boolean} available
 * @property {string[]} troubles
 * @property {string[]} ready
 * @property {Standing | null} standing
 * @property {{recipe: string, running: boolean, due: number | null}} trial
 */

/**
 * @typedef {object} TrainingState
 * @property {boolean} running
 * @property {boolean} stopping
 * @property {string} next_command
 * @property {string | null} impossible
 * @property {string | null} run
 * @property {boolean} report
 * @property {boolean} onnx
 * @property {string} [command]
 * @property {string} [phase]
 * @property {number} [share]
 * @property {string} [left]
 * @property {string} [score]
 * @property {string | null} [earlier] the run whose results are offered, as this one has none
 * @property {string | null} [failure]
 */

/**
 * @typedef {object} Finding
 * @property {number} id
 * @property {string} picture
 * @property {"wrong_class" | "missing" | "loose" | "duplicate" | "spurious"} kind
 * @property {string | null} label
 * @property {string | null} suggested
 * @property {Box} box
 * @property {Box | null} suggested_box
 * @property {Point[]} [corners] of a rotated box
 * @property {Point[]} [suggested_corners]
 */

/**
 * @typedef {object} ReviewState
 * @property {boolean} running
 * @property {string} line
 * @property {string | null} failure
 * @property {string[]} warnings
 * @property {boolean} has_checkpoint
 * @property {number | null} count
 * @property {Finding[]} first
 */

/**
 * @typedef {object} State
 * @property {string} session
 * @property {number} clock
 * @property {string} folder
 * @property {string} name
 * @property {string[]} classes
 * @property {[string, Skeleton][]} skeletons of the classes that have keypoints
 * @property {Entry[]} pictures those that have changed
 * @property {{next: string[], complete: boolean, duplicates: number}} queue
 * @property {AssistantState} assistant
 * @property {TrainingState} training
 * @property {ReviewState} review
 */

export {};
