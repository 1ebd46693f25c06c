// A list of any length, of which only the visible rows exist.

import { fill, h, keepingFocus } from "./dom.js";

/** The height of a row in pixels, as in the style sheet. */
const ROW = 28;
/** How many rows exist beyond each edge. */
const MARGIN = 12;

/**
 * @template T
 * @param {string} className
 * @param {(item: T) => HTMLElement} renderRow
 * @param {HTMLElement} [head] What stays above the rows.
 */
export function virtualList(className, renderRow, head) {
  const rows = h("div", "rows");
  const element = h("div", `list ${className}`, head, rows);
  /** @type {T[]} */
  let items = [];

  function draw() {
    const first = Math.max(0, Math.floor(element.scrollTop / ROW) - MARGIN);
    const shown = items.slice(first, first + Math.ceil(innerHeight / ROW) + 2 * MARGIN);
    rows.style.height = `${items.length * ROW}px`;
    rows.style.paddingTop = `${first * ROW}px`;
    keepingFocus(() => fill(rows, shown.map(renderRow)));
  }

  element.onscroll = draw;
  return {
    element,
    /** @param {T[]} all */
    show(all) {
      items = all;
      draw();
    },
    /** Scrolls just far enough to show a row. @param {number} position */
    reveal(position) {
      const room = element.clientHeight - (head?.offsetHeight ?? 0) - ROW;
      if (position < 0 || room < 0) return;
      const top = position * ROW;
      element.scrollTop = Math.min(top, Math.max(element.scrollTop, top - room));
    },
  };
}
