// Marks the words that differ between two lines, and combines that with syntax colours.

import { h, visible } from "./dom.js";

/** A part of a line, from its start to its end. @typedef {[number, number]} Range */
/** The length of a part of a line, and its syntax class. @typedef {[number, string]} Run */

/** Lines that differ in more pairs of words than this are marked as a whole. */
const MAX_PAIRS = 250_000;
/** Lines that share less of their text than this are different lines, and get no marks. */
const MIN_SHARED = 0.3;

/** @param {string} text */
function split(text) {
  return text.match(/[\p{L}\p{N}\p{M}_]+|\s+|[^]/gu) ?? [];
}

/**
 * Returns for each word of two lists whether it is in their longest common subsequence.
 * @param {string[]} a
 * @param {string[]} b
 */
function shared(a, b) {
  const kept = [a.map(() => false), b.map(() => false)];
  let start = 0;
  let endA = a.length;
  let endB = b.length;
  for (; start < endA && a[start] === b[start]; start++) kept[0][start] = kept[1][start] = true;
  while (endA > start && endB > start && a[endA - 1] === b[endB - 1]) {
    kept[0][--endA] = kept[1][--endB] = true;
  }
  if ((endA - start) * (endB - start) > MAX_PAIRS) return kept;
  const width = endB - start + 1;
  const lengths = new Uint16Array((endA - start + 1) * width);
  /** @type {(i: number, j: number) => number} */
  const at = (i, j) => (i - start) * width + j - start;
  for (let i = endA - 1; i >= start; i--) {
    for (let j = endB - 1; j >= start; j--) {
      const skipping = Math.max(lengths[at(i + 1, j)], lengths[at(i, j + 1)]);
      lengths[at(i, j)] = a[i] === b[j] ? lengths[at(i + 1, j + 1)] + 1 : skipping;
    }
  }
  for (let i = start, j = start; i < endA && j < endB;) {
    if (a[i] === b[j]) kept[0][i++] = kept[1][j++] = true;
    else if (lengths[at(i + 1, j)] >= lengths[at(i, j + 1)]) i++;
    else j++;
  }
  return kept;
}

/**
 * Returns the parts of the old and of the new line that differ.
 * @param {string} before
 * @param {string} after
 * @returns {Range[][]}
 */
export function changedWords(before, after) {
  const words = [split(before), split(after)];
  const kept = shared(words[0], words[1]);
  const common = words[0]
    .filter((_, position) => kept[0][position])
    .join("")
    .trim();
  if (common.length < MIN_SHARED * Math.min(before.trim().length, after.trim().length))
    return [[], []];
  return words.map((all, side) => {
    /** @type {Range[]} */
    const ranges = [];
    let offset = 0;
    all.forEach((word, position) => {
      const last = ranges.at(-1);
      // One space between two changed words does not part them.
      if (!kept[side][position] && last && offset - last[1] <= Number(all[position - 1] === " ")) {
        last[1] = offset + word.length;
      } else if (!kept[side][position]) {
        ranges.push([offset, offset + word.length]);
      }
      offset += word.length;
    });
    return ranges;
  });
}

/**
 * Returns a line as text and elements.
 * @param {string} text
 * @param {Run[]} runs
 * @param {Range[]} marks
 */
export function decorate(text, runs, marks) {
  let end = 0;
  const ends = runs.map(([length]) => (end += length));
  const cuts = [...new Set([...ends, ...marks.flat(), text.length])].sort((a, b) => a - b);
  const parts = [];
  let start = 0;
  let run = 0;
  let mark = 0;
  for (const cut of cuts.filter((it) => it > 0 && it <= text.length)) {
    while (ends[run] <= start) run++;
    while (marks[mark]?.[1] <= start) mark++;
    const part = visible(text.slice(start, cut));
    const colour = runs[run]?.[1] ? `syntax-${runs[run][1]}` : "";
    if (marks[mark]?.[0] <= start) parts.push(h("mark", colour, part));
    else parts.push(colour ? h("span", colour, part) : part);
    start = cut;
  }
  return parts;
}
