// Shows the change to one file, in the way that suits its format.

import { call } from "./api.js";
import { Commenting } from "./comments.js";
import {
  button,
  checkbox,
  failure,
  fill,
  h,
  keepingFocus,
  kindBadge,
  placeholder,
  segments,
  setTicked,
  visible,
  visibleName,
} from "./dom.js";
import { renderImages } from "./images.js";
import { blocksOfSection, blocksOfTexts, renderLines } from "./lines.js";
import { isHunkTicked, tickFiles, tickHunk, tickedOf, wasApplied } from "./picks.js";
import { setting, state } from "./state.js";
import { renderTable } from "./tables.js";

/** @import {FileEntry, FileView, Section, Sides} from "./api.js" */
/** @import {Child} from "./dom.js" */
/** @import {Run} from "./words.js" */

/** How many lines are shown at first, and how many more each time. */
const PAGE = 1500;
/** The longest text that gets syntax colours. */
const MAX_COLOURED = 400_000;
/** The formats that have nothing to show but lines. */
const PLAIN = ["text", "json", null];
const PROBLEMS = ["damaged", "encrypted", "over_limit", "failed"];

const [layout, setLayout] = setting("layout", "split");

/** One version of one file, and how much of it the user has unfolded. */
export class FilePane {
  /**
   * @param {Sides} sides
   * @param {Pick<FileEntry, "key" | "path"> & Partial<FileEntry>} entry
   * @param {{isAttempt?: boolean, tools?: (file: FileEntry) => Child}} [options] Only the changes
   *   of an attempt can be ticked and commented on.
   */
  constructor(sides, entry, options = {}) {
    this.sides = sides;
    this.entry = entry;
    this.options = options;
    this.head = h("header", "file-head");
    this.body = h("div", "file-body", placeholder("loading", "Loading…"));
    this.element = h(
      "section",
      { className: "file", "aria-label": "Changes" },
      this.head,
      this.body,
    );
    /** @type {FileView | null} */
    this.view = null;
    /** @type {Run[][][] | undefined} */
    this.colours = undefined;
    /** @type {Commenting | undefined} */
    this.commenting = undefined;
    /** The pictures of each part, which keep their slider over redraws. @type {Map<unknown, HTMLElement>} */
    this.pictures = new Map();
    /** @type {Set<number>} */
    this.expanded = new Set();
    this.limit = PAGE;
    this.prefersLines = false;
    this.wasReloaded = false;
    /** The position of the change that the keys work on. */
    this.cursor = -1;
    /** What the body was last drawn from, apart from the view. */
    this.drawn = "";
    this.loads = 0;
    this.drawHead();
    this.load();
  }

  async load() {
    const load = ++this.loads;
    try {
      /** @type {FileView} */
      const view = await call("file", { sides: this.sides, key: this.entry.key });
      if (load !== this.loads) return;
      this.wasReloaded ||= this.view !== null && this.view.file.id !== view.file.id;
      this.view = view;
      this.colours = undefined;
      this.pictures.clear();
      if (this.options.isAttempt)
        this.commenting = new Commenting(this.sides.workspace, view.file, () => this.draw());
      this.draw();
    } catch (error) {
      if (load !== this.loads) return;
      this.view = null;
      return void fill(
        this.body,
        failure("This file cannot be shown", error, () => this.load()),
      );
    }
    await this.colour();
  }

  async colour() {
    const { view } = this;
    if (
      !view?.lines ||
      this.isRich() ||
      this.colours ||
      view.lines.texts.some((it) => it.length > MAX_COLOURED)
    )
      return;
    const name = view.file.path.split("/").at(-1);
    // Without colours the diff is still complete.
    const colours = await call("highlight", { name, texts: view.lines.texts }).catch(() => []);
    if (view !== this.view) return;
    this.colours = colours;
    if (colours.flat().length) this.draw();
  }

  /** Shows the present state. @param {FileEntry} [entry] The file as it is now. */
  update(entry) {
    if (entry && (entry.id !== this.entry.id || entry.base !== this.entry.base)) {
      this.entry = entry;
      this.load();
    }
    if (this.view && this.drawn !== this.inputs()) return this.draw();
    this.drawHead();
    for (const group of this.body.querySelectorAll("[data-hunk]")) {
      const box = group.querySelector(".hunk-head input");
      if (box instanceof HTMLInputElement)
        setTicked(box, this.tickOf(group.getAttribute("data-hunk") ?? ""));
    }
  }

  inputs() {
    return JSON.stringify([layout(), this.commenting?.saved(), state.landing.applied.length]);
  }

  /** @param {string} hunk */
  tickOf(hunk) {
    return isHunkTicked(this.sides.workspace, this.entry.key, hunk) ? "all" : "none";
  }

  /** Returns whether the file has a view in its own format as well as lines. */
  hasChoice() {
    const { view } = this;
    return Boolean(view?.lines && (!PLAIN.includes(view.rich.format) || view.images.some(Boolean)));
  }

  isRich() {
    return !this.view?.lines || (this.hasChoice() && !this.prefersLines);
  }

  /** @param {boolean} prefersLines */
  choose(prefersLines) {
    this.prefersLines = prefersLines;
    this.cursor = -1;
    this.draw();
    this.colour();
  }

  drawHead() {
    const { workspace } = this.sides;
    const file = this.view?.file;
    const { path, from, kind } = file ?? this.entry;
    /** @type {[string, boolean][]} */
    const forms = [
      [this.view?.images.some(Boolean) ? "Picture" : "Formatted", false],
      ["Lines", true],
    ];
    /** @type {[string, string][]} */
    const layouts = [
      ["Split", "split"],
      ["Unified", "unified"],
    ];
    const hasLines = !this.isRich() || this.view?.rich.sections.some((it) => it.lines.length);
    const tick =
      file &&
      this.options.isAttempt &&
      checkbox("Take this file", tickedOf(workspace, [file]), (on) =>
        tickFiles(workspace, [file], on),
      );
    const wholeFile = { anchor: "file", place: "the whole file", quote: "" };
    keepingFocus(() =>
      fill(
        this.head,
        tick,
        kind && kindBadge(from ? "renamed" : kind),
        h("h2", {}, from && h("span", "from", `${visibleName(from)} → `), visibleName(path)),
        file && wasApplied(workspace, file.id) && h("span", "badge good", "applied"),
        this.wasReloaded && h("span", "badge warning", "changed while you were reading"),
        h("span", "spacer"),
        file && this.options.tools?.(file),
        this.commenting && button("Comment", () => this.commenting?.open(wholeFile)),
        this.hasChoice() && segments("View", forms, this.prefersLines, (it) => this.choose(it)),
        hasLines && kind === "modified" && segments("Layout", layouts, layout(), setLayout),
      ),
    );
  }

  /** Returns the options that lines and tables share. */
  paging() {
    const showMore = () => {
      this.limit += PAGE;
      this.draw();
    };
    return { limit: this.limit, showMore, commenting: this.commenting };
  }

  /**
   * @param {unknown} part
   * @param {() => HTMLElement} render
   */
  picturesOf(part, render) {
    if (!this.pictures.has(part)) this.pictures.set(part, render());
    return this.pictures.get(part);
  }

  /** @param {Section} section */
  renderSection(section) {
    const { name, unit, images } = section;
    const hasBothSides = section.kind === "modified" && this.view?.file.kind === "modified";
    const options = {
      ...this.paging(),
      isSplit: layout() === "split" && hasBothSides,
      section: name,
      unit,
    };
    const pairs = Array.from(
      { length: Math.max(images[0].length, images[1].length) },
      (_, it) => it,
    );
    const unlisted = section.counts.unlisted;
    return h(
      "section",
      "part",
      h("h3", {}, this.view?.rich.format === "image" ? "Size" : visibleName(section.summary)),
      section.lines.length > 0 && renderLines(blocksOfSection(section.lines), options),
      section.rows.length > 0 && renderTable(section, this.paging()),
      pairs.map((it) =>
        this.picturesOf(images[0][it] ?? images[1][it], () =>
          renderImages(images[0][it], images[1][it]),
        ),
      ),
      unlisted > 0 &&
        h(
          "p",
          "note",
          `${unlisted.toLocaleString("en")} more are not shown here; "sandfs diff --rich" lists more.`,
        ),
    );
  }

  /** @param {FileView} view */
  renderHunks({ file, lines }) {
    if (!lines?.hunks.length) return null;
    const { workspace } = this.sides;
    /** @type {(hunk: string, number: number) => HTMLElement} */
    const hunkHead = (hunk, number) =>
      h(
        "label",
        {},
        checkbox(`Take hunk ${number}`, this.tickOf(hunk), (on) =>
          tickHunk(workspace, file, lines.hunks, hunk, on),
        ),
        `Hunk ${number} of ${lines.hunks.length}`,
        wasApplied(workspace, hunk) && h("span", "badge good", "applied"),
      );
    return renderLines(blocksOfTexts(lines, this.expanded), {
      ...this.paging(),
      isSplit: layout() === "split" && file.kind === "modified",
      section: "",
      unit: "line",
      colours: this.colours,
      expand: (from) => {
        this.expanded.add(from);
        this.draw();
      },
      hunkHead: this.options.isAttempt && lines.divisible ? hunkHead : undefined,
    });
  }

  draw() {
    const { view } = this;
    if (!view) return;
    this.drawn = this.inputs();
    const { rich, images } = view;
    const hasPictures = images.some(Boolean);
    const sections = hasPictures && view.lines ? [] : rich.sections;
    const content = this.isRich()
      ? [
          hasPictures && this.picturesOf(view, () => renderImages(...images)),
          ...sections.map((it) => this.renderSection(it)),
        ]
      : [this.renderHunks(view)];
    const isShown = content.some(Boolean);
    // The lines leave nothing out, whatever the format's view does.
    const remarks = rich.remarks.filter(
      (it) => (this.isRich() && !hasPictures) || !it.startsWith("not compared"),
    );
    const tone = PROBLEMS.includes(rich.status) ? "problem" : isShown ? "" : "alone";
    const notes =
      remarks.length > 0 &&
      h(
        "ul",
        `remarks ${tone}`,
        remarks.map((it) => h("li", {}, visible(it))),
      );
    const nothing = !isShown && !notes && placeholder("empty", "This file is empty");
    const box = document.activeElement;
    const caret =
      box instanceof HTMLTextAreaElement ? [box.selectionStart, box.selectionEnd] : null;
    keepingFocus(() => fill(this.body, this.commenting?.rest(), notes, content, nothing));
    if (caret && document.activeElement instanceof HTMLTextAreaElement)
      document.activeElement.setSelectionRange(caret[0], caret[1]);
    this.current()?.classList.add("current");
    this.drawHead();
  }

  current() {
    return this.body.querySelectorAll(".change")[this.cursor];
  }

  /** @param {number} step */
  moveCursor(step) {
    this.current()?.classList.remove("current");
    const last = this.body.querySelectorAll(".change").length - 1;
    this.cursor = Math.min(last, Math.max(0, this.cursor + step));
    this.current()?.classList.add("current");
    this.current()?.firstElementChild?.scrollIntoView({ block: "center" });
  }

  /** Handles a key, and returns whether it did. @param {string} key */
  press(key) {
    /** @param {Element | null | undefined} box */
    const click = (box) => box instanceof HTMLInputElement && box.click();
    if (key === "n" || key === "p") this.moveCursor(key === "n" ? 1 : -1);
    else if (key === "x")
      click(this.current()?.querySelector(".hunk-head input") ?? this.head.querySelector("input"));
    else if (key === "X") click(this.head.querySelector("input"));
    else if (key === "s") setLayout(layout() === "split" ? "unified" : "split");
    else if (key === "r") this.choose(!this.prefersLines);
    else if (key === "c")
      (this.current() ?? this.body.querySelector(".change"))?.dispatchEvent(new Event("comment"));
    else return false;
    return true;
  }
}
