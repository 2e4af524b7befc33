/** Draws a picture with its boxes, masks and keypoints. */

/**
 * @typedef {{size: [number, number], counts: string}} Mask
 * @typedef {[number, number, number, number]} Box x, y, width and height
 * @typedef {{segmentation?: Mask, corners?: number[], keypoints?: number[]}} Further
 * @typedef {{label: string, bbox: Box, score: number} & Further} Detection
 * @typedef {Record<string, {links: [number, number][]}>} Skeletons by class
 * @typedef {{width: number, height: number, detections: Detection[]}} Prediction
 */

const HUE_STEP = 222.5; // the golden angle keeps the colours of neighbouring classes far apart
const CAPTION_HEIGHT = 17;
const FOUND = 0.5; // the least score of a keypoint that is drawn

/**
 * Return the colour of the class with this index.
 * @param {number} index
 */
export function colourOf(index) {
  return `hsl(${(index * HUE_STEP) % 360} 100% 70%)`;
}

/**
 * Draw the prediction as large as fits the canvas's parent.
 * @param {HTMLCanvasElement} canvas
 * @param {ImageBitmap | null} picture null if the browser cannot decode it
 * @param {Prediction} prediction
 * @param {string[]} classes
 * @param {Skeletons} skeletons
 */
export function draw(canvas, picture, { width, height, detections }, classes, skeletons) {
  const room = /** @type {HTMLElement} */ (canvas.parentElement);
  const scale = Math.min(room.clientWidth / width, room.clientHeight / height);
  canvas.style.width = `${width * scale}px`;
  canvas.style.height = `${height * scale}px`;
  canvas.width = Math.ceil(width * scale * devicePixelRatio);
  canvas.height = Math.ceil(height * scale * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.fillStyle = "grey";
  pen.fillRect(0, 0, width * scale, height * scale);
  if (picture) pen.drawImage(picture, 0, 0, width * scale, height * scale);

  const bestLast = [...detections].reverse();
  pen.lineWidth = 2;
  for (const detection of bestLast) {
    const { label, segmentation, keypoints } = detection;
    pen.fillStyle = pen.strokeStyle = colourOf(classes.indexOf(label));
    if (segmentation) fillMask(pen, segmentation, scale);
    pen.beginPath();
    for (const [x, y] of cornersOf(detection)) pen.lineTo(x * scale, y * scale);
    pen.closePath();
    pen.stroke();
    if (keypoints?.length) drawKeypoints(pen, keypoints, skeletons[label]?.links ?? [], scale);
  }
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  for (const detection of bestLast) {
    const { label, score } = detection;
    const [left, top] = cornersOf(detection).reduce((a, b) => (b[1] < a[1] ? b : a));
    const caption = `${label} ${score.toFixed(2)}`;
    const length = pen.measureText(caption).width + 8;
    const x = Math.max(0, Math.min(left * scale - 1, width * scale - length));
    const y = Math.max(0, top * scale - CAPTION_HEIGHT);
    pen.fillStyle = colourOf(classes.indexOf(label));
    pen.fillRect(x, y, length, CAPTION_HEIGHT);
    pen.fillStyle = "black";
    pen.fillText(caption, x + 4, y + CAPTION_HEIGHT / 2);
  }
}

/**
 * Return the corners of a detection's rotated box, or else of its upright one.
 * @param {Detection} detection
 * @returns {[number, number][]}
 */
function cornersOf({ bbox: [x, y, width, height], corners }) {
  const values = corners ?? [x, y, x + width, y, x + width, y + height, x, y + height];
  return [0, 2, 4, 6].map((at) => [values[at] ?? 0, values[at + 1] ?? 0]);
}

/**
 * Draw the points that were found, and the links between them.
 * @param {CanvasRenderingContext2D} pen
 * @param {number[]} values x, y and a score for each point
 * @param {[number, number][]} links
 * @param {number} scale
 */
function drawKeypoints(pen, values, links, scale) {
  const points = Array.from({ length: values.length / 3 }, (_, index) => {
    const [x = 0, y = 0, score = 0] = values.slice(3 * index, 3 * index + 3);
    return score >= FOUND ? { x: x * scale, y: y * scale } : null;
  });
  pen.beginPath();
  for (const [start, end] of links.map((link) => link.map((index) => points[index]))) {
    if (!start || !end) continue;
    pen.moveTo(start.x, start.y);
    pen.lineTo(end.x, end.y);
  }
  pen.stroke();
  for (const point of points) {
    if (!point) continue;
    pen.beginPath();
    pen.arc(point.x, point.y, 4, 0, 2 * Math.PI);
    pen.fill();
  }
}

/**
 * Tint a mask. Its runs go down the columns, and every second one is inside the object.
 * @param {CanvasRenderingContext2D} pen
 * @param {Mask} mask
 * @param {number} scale
 */
function fillMask(pen, { size: [height], counts }, scale) {
  pen.save();
  pen.scale(scale, scale);
  pen.beginPath();
  let end = 0;
  for (const [index, run] of runLengths(counts).entries()) {
    let at = end;
    end += run;
    while (index % 2 && at < end) {
      const length = Math.min(end - at, height - (at % height));
      pen.rect(Math.floor(at / height), at % height, 1, length);
      at += length;
    }
  }
  pen.globalAlpha = 0.4;
  pen.fill();
  pen.restore();
}

/**
 * Return the lengths in COCO's compressed text. A number is signed, in groups of five bits with
 * the lowest first. From the fourth on, it is the difference from the last but one.
 * @param {string} counts
 */
export function runLengths(counts) {
  /** @type {number[]} */
  const runs = [];
  let value = 0;
  let unit = 1;
  for (const letter of counts) {
    const bits = letter.charCodeAt(0) - 48;
    value += (bits & 31) * unit;
    unit *= 32;
    if (bits & 32) continue;
    if (bits & 16) value -= unit;
    runs.push(value + (runs.length > 2 ? (runs.at(-2) ?? 0) : 0));
    value = 0;
    unit = 1;
  }
  return runs;
}
