// Comments on lines, and the prompt that hands them to an agent.

import { call } from "./api.js";
import {
  button,
  dialog,
  fill,
  h,
  keepingFocus,
  placeholder,
  showingFailure,
  toast,
  visible,
  visibleName,
} from "./dom.js";
import { attemptOf, link, notify, state } from "./state.js";

/** @import {Comment, FileEntry} from "./api.js" */
/** @import {Attempt, View} from "./state.js" */

/** The comments that are being typed, by attempt and file. They outlast every redraw. */
const unsavedComments = /** @type {Map<string, Comment>} */ (new Map());

addEventListener("beforeunload", (event) => {
  if ([...unsavedComments.values()].some((unsaved) => unsaved.text.trim())) event.preventDefault();
});

/**
 * @param {number} workspace
 * @param {{put?: Comment, remove?: string[]}} change
 */
async function save(workspace, change) {
  const comments = await call("comment", { workspace, ...change });
  Object.assign(attemptOf(workspace)?.survey ?? {}, { comments });
}

/** The comments on one file of one attempt, for one drawing of it. */
export class Commenting {
  /**
   * @param {number} workspace
   * @param {FileEntry} file
   * @param {() => void} redraw
   */
  constructor(workspace, file, redraw) {
    this.workspace = workspace;
    this.file = file;
    this.redraw = redraw;
    this.name = `${workspace} ${file.key}`;
    /** The anchor at which a range of lines begins. */
    this.lastClicked = "";
    /** The anchors that the present drawing has shown. @type {Set<string>} */
    this.shown = new Set();
  }

  saved() {
    return (
      attemptOf(this.workspace)?.survey?.comments.filter((it) => it.key === this.file.key) ?? []
    );
  }

  /**
   * Opens the editor at a place. A new comment that is being typed moves there.
   * @param {{anchor: string, place: string, quote: string}} where
   */
  open(where) {
    const typed = unsavedComments.get(this.name);
    const text = typed && !this.saved().some((it) => it.id === typed.id) ? typed.text : "";
    this.edit({
      id: crypto.randomUUID(),
      key: this.file.key,
      path: this.file.path,
      text,
      ...where,
    });
  }

  /** @param {Comment} comment */
  edit(comment) {
    unsavedComments.set(this.name, { ...comment });
    this.redraw();
    document.querySelector("textarea")?.focus();
  }

  /** @param {Comment} unsaved */
  editor(unsaved) {
    const close = () => {
      unsavedComments.delete(this.name);
      this.redraw();
      notify();
    };
    const submit = async () => {
      if (unsaved.text.trim()) await save(this.workspace, { put: unsaved });
      close();
    };
    const label = `Comment on ${unsaved.place}`;
    const box = h("textarea", {
      value: unsaved.text,
      rows: 3,
      "aria-label": label,
      "data-focus": "comment",
    });
    box.oninput = () => (unsaved.text = box.value);
    box.onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) showingFailure(submit);
      if (event.key === "Escape" && !unsaved.text.trim()) close();
    };
    const buttons = [
      button("Cancel", close),
      button("Save comment", submit, { className: "primary", title: "Ctrl+Enter" }),
    ];
    return h(
      "div",
      "comment",
      h("div", "place", visibleName(label)),
      box,
      h("div", "buttons", buttons),
    );
  }

  /** @param {Comment} comment */
  card(comment) {
    const remove = async () => {
      await save(this.workspace, { remove: [comment.id] });
      notify();
    };
    const quiet = { className: "quiet" };
    const tools = [
      button("Edit", () => this.edit(comment), quiet),
      button("Delete", remove, quiet),
    ];
    return h(
      "div",
      "comment",
      h("div", "place", visibleName(comment.place), tools),
      h("p", {}, comment.text),
    );
  }

  /**
   * Returns the comments that `isHere` accepts by their anchors, or `null` if there are none.
   * @param {(anchor: string) => boolean} isHere
   */
  cards(isHere) {
    const unsaved = unsavedComments.get(this.name);
    const others = this.saved().filter((it) => isHere(it.anchor) && it.id !== unsaved?.id);
    const cards = others.map((comment) => this.card(comment));
    if (unsaved && isHere(unsaved.anchor)) cards.push(this.editor(unsaved));
    return cards.length ? h("div", "comments", cards) : null;
  }

  /** Returns the comments at one place. @param {string} anchor */
  thread(anchor) {
    this.shown.add(anchor);
    return this.cards((it) => it === anchor);
  }

  /** Returns the comments whose places this drawing has not shown, and begins the next drawing. */
  rest() {
    const rest = this.cards((anchor) => !this.shown.has(anchor));
    this.shown.clear();
    return rest;
  }
}

/**
 * Puts a text between fences that it does not contain, so that it cannot pass for an instruction.
 * @param {string} text
 */
function fenced(text) {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}\n${visible(text)}\n${fence}\n`;
}

/** @param {Comment[]} comments */
function promptOf(comments) {
  const items = comments.map(
    ({ path, place, quote, text }, position) =>
      `${position + 1}. ${visibleName(path)}, ${visibleName(place)}\n${quote ? fenced(quote) : ""}${text.trim()}\n`,
  );
  const lead =
    "Please address these review comments. Each quotes the text as it was when I reviewed it.";
  return [`${lead}\n`, ...items].join("\n");
}

/** @param {Attempt} reviewed */
function promptCard(reviewed) {
  const comments = reviewed.survey?.comments ?? [];
  const prompt = promptOf(comments);
  const copy = async () => {
    await navigator.clipboard.writeText(prompt);
    toast(`Copied the prompt for ${reviewed.name}.`);
  };
  const clear = async () => {
    const question = h("p", {}, `This deletes all comments on ${reviewed.name}.`);
    if (!(await dialog("Delete the comments?", question, "Delete"))) return;
    await save(reviewed.id, { remove: comments.map((it) => it.id) });
    notify();
  };
  /** @param {Comment} comment */
  const item = ({ key, path, place }) =>
    h(
      "li",
      {},
      h(
        "a",
        { href: link({ view: "files", attempt: reviewed.id, file: key }) },
        visibleName(`${path}, ${place}`),
      ),
    );
  return h(
    "section",
    { className: "card prompt", "aria-label": `Comments on ${reviewed.name}` },
    h(
      "header",
      {},
      h("h2", {}, reviewed.name),
      button("Delete all", clear),
      button("Copy as a prompt", copy, { className: "primary" }),
    ),
    h("ol", {}, comments.map(item)),
    h("pre", {}, prompt),
  );
}

/** @returns {View} */
export function commentsView() {
  const element = h("div", "page");
  let shown = "";
  function update() {
    const commented = state.attempts?.filter((it) => it.survey?.comments.length) ?? [];
    // A redraw would drop the text that the user has selected.
    const content = JSON.stringify(commented.map((it) => [it.name, it.survey?.comments]));
    if (content === shown) return;
    shown = content;
    const hint = h(
      "p",
      {},
      "Click a line's number in a diff to comment on it. Your comments become a prompt for the agent.",
    );
    keepingFocus(() =>
      fill(
        element,
        commented.length
          ? commented.map(promptCard)
          : placeholder("empty", "No comments yet", hint),
      ),
    );
  }
  return { element, update };
}
