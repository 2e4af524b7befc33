// A picture's pixels: its preview, and over that the tiles that the zoom calls for.

import { call } from "./server.js";

/** @import { Opened } from "./types.js" */
/** @import { View } from "./view.js" */

const KEPT_PREVIEWS = 6;
const KEPT_TILES = 64;
const LOADING_TILES = 2; // a browser has six connections, and saves must never wait for one
const BLOCKY_FROM = 4; // the zoom from which single pixels are shown as squares

/** @type {Map<string, Promise<HTMLImageElement>>} the latest last */
const previews = new Map();

/** @param {string} address */
async function load(address) {
  const image = new Image();
  image.src = address;
  await image.decode();
  return image;
}

/**
 * @param {Map<string, unknown>} cache
 * @param {number} most
 */
function trim(cache, most) {
  for (const key of [...cache.keys()].slice(0, -most)) cache.delete(key);
}

export class Pixels {
  /** @type {Map<string, HTMLImageElement | null>} null while it loads, or if it cannot */
  #tiles = new Map();
  #loading = 0;

  /**
   * @param {string} id
   * @param {Opened} facts
   * @param {HTMLImageElement} preview
   */
  constructor(id, facts, preview) {
    this.id = id;
    this.facts = facts;
    this.preview = preview;
  }

  /**
   * Returns a picture's pixels once its preview is decoded. The last few come at once.
   * @param {string} id
   * @param {Opened} facts
   */
  static async open(id, facts) {
    const path = `pictures/${id}/preview?${facts.version}`;
    const preview = previews.get(path) ?? load(`/api/${path}`);
    previews.delete(path);
    previews.set(path, preview);
    trim(previews, KEPT_PREVIEWS);
    try {
      return new Pixels(id, facts, await preview);
    } catch (error) {
      previews.delete(path);
      await call(path); // an image tells no reason, and this throws the server's
      throw error;
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {View} view
   * @param {() => void} onTile called when there is more to draw
   */
  draw(context, view, onTile) {
    const { width, height, tile } = this.facts;
    const density = view.scale * devicePixelRatio;
    const isWhole = this.preview.width === width;
    context.imageSmoothingEnabled = !isWhole || view.scale < BLOCKY_FROM;
    context.drawImage(this.preview, ...view.offset, width * view.scale, height * view.scale);
    if (isWhole || density * width <= this.preview.width) return;

    context.imageSmoothingEnabled = view.scale < BLOCKY_FROM;
    const level = Math.max(0, Math.floor(-Math.log2(density)));
    const span = tile * 2 ** level;
    const [left, top] = view.inside(view.toPicture([0, 0]));
    const [right, bottom] = view.inside(view.toPicture(view.screen));
    for (let row = Math.floor(top / span); row * span < bottom; row++) {
      for (let column = Math.floor(left / span); column * span < right; column++) {
        const image = this.#tile(`${level}/${column}/${row}`, onTile);
        const [x, y] = [column * span, row * span];
        const across = Math.min(span, width - x) * view.scale;
        const down = Math.min(span, height - y) * view.scale;
        if (image) context.drawImage(image, ...view.toScreen([x, y]), across, down);
      }
    }
  }

  /**
   * @param {string} place
   * @param {() => void} onTile
   */
  #tile(place, onTile) {
    if (!this.#tiles.has(place) && this.#loading < LOADING_TILES) {
      this.#loading++;
      this.#tiles.set(place, null);
      trim(this.#tiles, KEPT_TILES);
      load(`/api/pictures/${this.id}/tiles/${place}?${this.facts.version}`)
        .then((image) => this.#tiles.set(place, image))
        .catch(() => {}) // the preview stands in for it
        .finally(() => {
          this.#loading--;
          onTile();
        });
    }
    return this.#tiles.get(place);
  }
}
