// Shows changed lines, split or unified.

import { button, count, h } from "./dom.js";
import { changedWords, decorate } from "./words.js";

/** @import {Lines, RichLine} from "./api.js" */
/** @import {Commenting} from "./comments.js" */
/** @import {Range, Run} from "./words.js" */

/** @typedef {RichLine & {lacksEnd?: boolean}} Line */
/**
 * A run of lines. One without `same` is a change, and one with `gap` stands for hidden lines.
 * @typedef {object} Block
 * @property {Line[]} [same]
 * @property {{from: number, count: number}} [gap] Its first old line, and its length if known.
 * @property {Line[]} [removed]
 * @property {Line[]} [added]
 * @property {string} [hunk] The id of the change.
 */

/**
 * @typedef {object} LineOptions
 * @property {boolean} isSplit
 * @property {string} section The name of the lines' section. It is empty for a text file's own.
 * @property {string} unit
 * @property {Run[][][]} [colours] The runs of each line of the old and of the new text.
 * @property {(from: number) => void} [expand] Shows the lines of a gap.
 * @property {(hunk: string, number: number) => HTMLElement} [hunkHead]
 * @property {number} limit The most lines to show.
 * @property {() => void} showMore
 * @property {Commenting} [commenting]
 */

const CONTEXT = 3;
/** The most characters that are shown of one line. */
const MAX_WIDTH = 10_000;

/**
 * Turns two texts and their hunks into blocks.
 * @param {Lines} lines
 * @param {Set<number>} expanded The gaps that are shown.
 */
export function blocksOfTexts({ texts, hunks }, expanded) {
  const [before, after] = texts.map((text) => text.split("\n"));
  /** @type {(all: string[], position: number) => {text: string, lacksEnd: boolean}} */
  const content = (all, position) => ({
    text: all[position],
    lacksEnd: position === all.length - 1,
  });
  /** @type {<T>(from: number, to: number, make: (position: number) => T) => T[]} */
  const range = (from, to, make) => Array.from({ length: to - from }, (_, it) => make(from + it));
  /** @type {Block[]} */
  const blocks = [];
  let next = 0;
  let shift = 0;
  /** @type {(to: number, above: number, below: number) => void} */
  const addSame = (to, above, below) => {
    /** @param {number} it */
    const line = (it) => ({ old: it + 1, new: it + shift + 1, text: before[it] });
    const from = next + above;
    if (to - below - from <= 1 || expanded.has(from))
      return void blocks.push({ same: range(next, to, line) });
    blocks.push({ same: range(next, from, line) }, { gap: { from, count: to - below - from } });
    blocks.push({ same: range(to - below, to, line) });
  };
  for (const [position, hunk] of hunks.entries()) {
    addSame(hunk.old[0], position ? CONTEXT : 0, CONTEXT);
    blocks.push({
      hunk: hunk.id,
      removed: range(...hunk.old, (it) => ({ old: it + 1, new: null, ...content(before, it) })),
      added: range(...hunk.new, (it) => ({ old: null, new: it + 1, ...content(after, it) })),
    });
    next = hunk.old[1];
    shift = hunk.new[1] - hunk.old[1];
  }
  addSame(before.length - Number(before.at(-1) === ""), hunks.length ? CONTEXT : 0, 0);
  return blocks;
}

/**
 * Turns the lines of a section into blocks.
 * @param {RichLine[]} lines
 */
export function blocksOfSection(lines) {
  /** @type {Block[]} */
  const blocks = [];
  let lastOld = 0;
  for (const line of lines) {
    if (line.old && line.old > lastOld + 1)
      blocks.push({ gap: { from: lastOld, count: line.old - lastOld - 1 } });
    lastOld = line.old ?? lastOld;
    const last = blocks.at(-1);
    if (line.old && line.new) {
      if (last?.same) last.same.push(line);
      else blocks.push({ same: [line] });
    } else {
      const change = last?.added ? last : blocks[blocks.push({ removed: [], added: [] }) - 1];
      (line.old ? change.removed : change.added)?.push(line);
    }
  }
  return blocks;
}

/**
 * Returns what is shown of a line. Its CR is shown only if the other side's line has none.
 * @param {Line} line
 * @param {Line} [other]
 */
function shownText(line, other) {
  const text = !other || other.text.endsWith("\r") ? line.text.replace(/\r$/, "") : line.text;
  if (text.length <= MAX_WIDTH) return text;
  return `${text.slice(0, MAX_WIDTH)}… (${count(text.length - MAX_WIDTH, "more character")})`;
}

/**
 * @param {Block[]} blocks
 * @param {LineOptions} options
 */
export function renderLines(blocks, options) {
  const { isSplit, section, unit, commenting } = options;
  const columns = isSplit ? 4 : 3;
  const all = blocks.flatMap((it) => it.same ?? [...(it.removed ?? []), ...(it.added ?? [])]);
  /** @param {Line} line */
  const anchorOf = (line) => `${section}|${line.new ? `new ${line.new}` : `old ${line.old}`}`;

  /**
   * Opens a comment on the lines from `first` to `last`.
   * @param {Line} first
   * @param {Line} last
   */
  function comment(first, last) {
    const [from, to] = [all.indexOf(first), all.indexOf(last)].sort((a, b) => a - b);
    const lines = all.slice(from, to + 1);
    const kept = lines.filter((it) => it.new);
    const numbers = kept.length ? kept.map((it) => it.new) : lines.map((it) => it.old);
    const span =
      numbers.length > 1 ? `${unit}s ${numbers[0]}-${numbers.at(-1)}` : `${unit} ${numbers[0]}`;
    const isMixed = kept.length < lines.length;
    /** @param {Line} line */
    const sign = (line) => (!isMixed ? "" : !line.new ? "- " : !line.old ? "+ " : "  ");
    commenting?.open({
      anchor: anchorOf(all[to]),
      place: [section, kept.length ? span : `deleted ${span}`].filter(Boolean).join(", "),
      quote: lines.map((line) => sign(line) + shownText(line)).join("\n"),
    });
  }

  /**
   * @param {Line | undefined} line
   * @param {"old" | "new"} side
   */
  function numberCell(line, side) {
    const number = line?.[side];
    const kind = !line ? "blank" : !line.new ? "deleted" : !line.old ? "added" : "";
    if (!line || !number || !commenting) return h("td", `number ${kind}`, number);
    /** @param {MouseEvent} event */
    const onclick = (event) => {
      const start = event.shiftKey && all.find((it) => anchorOf(it) === commenting.lastClicked);
      if (!start) commenting.lastClicked = anchorOf(line);
      comment(start || line, line);
    };
    const label = `Comment on ${side} ${unit} ${number}`;
    const props = {
      type: "button",
      tabIndex: -1,
      title: "Comment (Shift for several lines)",
      onclick,
    };
    return h("td", `number ${kind}`, h("button", { ...props, "aria-label": label }, number));
  }

  /**
   * @param {Line | undefined} line
   * @param {Line} [other] The line that it replaces, or that replaces it.
   * @param {Range[]} [marks]
   */
  function textCell(line, other, marks = []) {
    if (!line) return h("td", "text blank");
    const kind = !line.new ? "deleted" : !line.old ? "added" : "";
    const runs = options.colours?.[line.new ? 1 : 0]?.[(line.new ?? line.old ?? 0) - 1] ?? [];
    const end =
      line.lacksEnd && h("span", { className: "no-end", title: "No line break at the end" }, "∅");
    return h("td", `text ${kind}`, decorate(shownText(line, other), runs, marks), end);
  }

  /**
   * Returns a row, and below it the comments on its lines.
   * @param {(Line | undefined)[]} lines
   * @param {HTMLElement[]} cells
   */
  function row(lines, cells) {
    const threads = lines.flatMap((line) => (line && commenting?.thread(anchorOf(line))) || []);
    const below = threads.map((it) => h("tr", "thread", h("td", { colSpan: columns }, it)));
    return [h("tr", {}, cells), ...below];
  }

  /** @param {Line} line */
  function sameRow(line) {
    const left = isSplit ? [textCell(line)] : [];
    return row([line], [numberCell(line, "old"), ...left, numberCell(line, "new"), textCell(line)]);
  }

  /**
   * @param {Line[]} removed
   * @param {Line[]} added
   */
  function changedRows(removed, added) {
    const pairs = Array.from({ length: Math.max(removed.length, added.length) }, (_, position) => {
      const [a, b] = [removed.at(position), added.at(position)];
      const marks = a && b ? changedWords(shownText(a, b), shownText(b, a)) : [];
      return { a, b, before: textCell(a, b, marks[0]), after: textCell(b, a, marks[1]) };
    });
    if (isSplit) {
      return pairs.flatMap(({ a, b, before, after }) =>
        row([a, b], [numberCell(a, "old"), before, numberCell(b, "new"), after]),
      );
    }
    /** @type {(line: Line | undefined, cell: HTMLElement) => HTMLElement[]} */
    const one = (line, cell) =>
      line ? row([line], [numberCell(line, "old"), numberCell(line, "new"), cell]) : [];
    return [
      ...pairs.flatMap((it) => one(it.a, it.before)),
      ...pairs.flatMap((it) => one(it.b, it.after)),
    ];
  }

  /** @type {(className: string, content: HTMLElement | string) => HTMLElement} */
  const wide = (className, content) => h("tr", className, h("td", { colSpan: columns }, content));
  const groups = [];
  let room = options.limit;
  let changes = 0;
  for (const { same, gap, removed = [], added = [], hunk } of blocks) {
    if (room <= 0) break;
    if (gap) {
      const label = count(gap.count, `unchanged ${unit}`);
      const { expand } = options;
      const content = expand
        ? button(`Show ${label}`, () => expand(gap.from), { className: "quiet" })
        : label;
      groups.push(h("tbody", {}, wide("gap", content)));
    } else if (same) {
      groups.push(h("tbody", {}, same.slice(0, room).flatMap(sameRow)));
    } else {
      const lines = [...removed, ...added];
      const head = hunk && options.hunkHead && wide("hunk-head", options.hunkHead(hunk, ++changes));
      const rows = changedRows(removed.slice(0, room), added.slice(0, room));
      const group = h("tbody", { className: "change", "data-hunk": hunk }, head, rows);
      group.addEventListener("comment", () => comment(lines[0], lines[lines.length - 1]));
      groups.push(group);
    }
    room -= same?.length ?? Math.max(removed.length, added.length);
  }
  if (room <= 0) groups.push(h("tbody", {}, wide("gap", button("Show more", options.showMore))));
  const widths = isSplit ? ["number", "", "number", ""] : ["number", "number", ""];
  const style = `lines ${unit === "paragraph" ? "prose" : ""}`;
  return h(
    "table",
    style,
    h(
      "colgroup",
      {},
      widths.map((it) => h("col", it)),
    ),
    groups,
  );
}
