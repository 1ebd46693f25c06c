// A tree of changed files beside the change to one of them, and the view that shows an attempt so.

import { call } from "./api.js";
import {
  button,
  checkbox,
  count,
  failure,
  fill,
  h,
  keepingFocus,
  kindBadge,
  placeholder,
  segments,
  toast,
  visibleName,
} from "./dom.js";
import { FilePane } from "./file.js";
import { virtualList } from "./list.js";
import { tickFiles, tickedOf, wasApplied } from "./picks.js";
import { currentAttempt, go, link, poll, route, state } from "./state.js";

/** @import {FileEntry, Sides} from "./api.js" */
/** @import {Child} from "./dom.js" */
/** @import {Attempt, Place, View} from "./state.js" */

/** A file, or a folder with all files under it. */
/** @typedef {{name: string, depth: number, folder?: string, files: FileEntry[]}} Entry */

/**
 * What a browser shows.
 * @typedef {object} Source
 * @property {Sides} sides
 * @property {FileEntry[]} files
 * @property {Place} place The address of the view, without the file.
 * @property {boolean} [isAttempt]
 * @property {(file: FileEntry) => Child} [tools]
 */

/**
 * Returns the rows of a tree. A folder that holds only one other shares its row.
 * @param {FileEntry[]} files They all begin with `above`.
 * @param {Set<string>} closed
 * @param {Entry[]} entries The rows so far.
 */
function tree(files, closed, above = "", depth = 0, entries = []) {
  const folders = /** @type {Map<string, FileEntry[]>} */ (new Map());
  const own = [];
  for (const file of files) {
    const end = file.path.indexOf("/", above.length) + 1;
    const folder = file.path.slice(0, end);
    if (!end) own.push({ name: file.path.slice(above.length), depth, files: [file] });
    else if (!folders.get(folder)?.push(file)) folders.set(folder, [file]);
  }
  for (let [folder, inside] of folders) {
    for (;;) {
      const deeper = inside[0].path.slice(0, inside[0].path.indexOf("/", folder.length) + 1);
      if (!deeper || !inside.every((file) => file.path.startsWith(deeper))) break;
      folder = deeper;
    }
    entries.push({ name: folder.slice(above.length, -1), depth, folder, files: inside });
    if (!closed.has(folder)) tree(inside, closed, folder, depth + 1, entries);
  }
  for (const entry of own) entries.push(entry);
  return entries;
}

export function fileBrowser() {
  /** @type {Source} */
  let source = { sides: { workspace: 0 }, files: [], place: {} };
  /** @type {FileEntry[]} */
  let matching = [];
  /** @type {Entry[]} */
  let entries = [];
  /** @type {FilePane | null} */
  let pane = null;
  let paneName = "";
  const closed = /** @type {Set<string>} */ (new Set());

  /** @param {Entry} entry */
  function renderEntry({ name, depth, folder, files }) {
    const { workspace } = source.sides;
    const [file] = files;
    const label = `Take ${visibleName(folder ?? file.path)}`;
    const tick =
      source.isAttempt &&
      checkbox(label, tickedOf(workspace, files), (on) => tickFiles(workspace, files, on));
    const row = h("div", "row", tick);
    row.style.paddingLeft = `${8 + 14 * depth}px`;
    if (folder) {
      const toggle = () => {
        if (!closed.delete(folder)) closed.add(folder);
        arrange();
      };
      const props = {
        className: "folder",
        "aria-expanded": !closed.has(folder),
        "data-focus": folder,
      };
      return fill(
        row,
        tick,
        button(visibleName(name), toggle, props),
        h("span", "count", files.length),
      );
    }
    const isOpen = file.key === pane?.entry.key;
    const href = link({ ...source.place, file: file.key });
    const props = {
      href,
      title: visibleName(file.path),
      "aria-current": isOpen,
      "data-focus": href,
    };
    const isShared =
      source.isAttempt &&
      state.attempts?.some((it) => it.id !== workspace && it.byKey.has(file.key));
    row.classList.toggle("open", isOpen);
    return fill(
      row,
      tick,
      h("a", props, visibleName(name)),
      source.isAttempt && wasApplied(workspace, file.id) && h("span", "badge good", "applied"),
      isShared &&
        h("span", { className: "shared", title: "Another attempt changed this file too" }, "◆"),
      kindBadge(file.from ? "renamed" : file.kind),
    );
  }

  const list = virtualList("tree", renderEntry);
  const filter = h("input", {
    type: "search",
    placeholder: "Filter files  /",
    "aria-label": "Filter files",
  });
  const all = h("label", "row all");
  const content = h("div", "content");
  const element = h(
    "div",
    "browser",
    h("nav", { "aria-label": "Changed files" }, filter, all, list.element),
    content,
  );
  filter.oninput = () => {
    list.reveal(0);
    arrange();
  };

  function arrange() {
    const wanted = filter.value.toLowerCase();
    matching = source.files.filter((file) => file.path.toLowerCase().includes(wanted));
    entries = tree(matching, closed);
    draw();
  }

  function draw() {
    const { workspace } = source.sides;
    const label =
      matching.length === source.files.length
        ? count(matching.length, "file")
        : `${matching.length} of ${count(source.files.length, "file")}`;
    const tick =
      source.isAttempt &&
      checkbox("Take all files", tickedOf(workspace, matching), (on) =>
        tickFiles(workspace, matching, on),
      );
    keepingFocus(() => fill(all, tick, label));
    list.show(entries);
  }

  function position() {
    return entries.findIndex((it) => !it.folder && it.files[0].key === pane?.entry.key);
  }

  return {
    element,
    /** @param {Source} given */
    show(given) {
      const isNew = given.files !== source.files;
      source = given;
      if (isNew) arrange();
      const sides = JSON.stringify(source.sides);
      // A file that an agent adds must not take the place of the one that is being read.
      const key = route().get("file") ?? (paneName.startsWith(sides) ? pane?.entry.key : null);
      const first = entries.find((it) => !it.folder)?.files[0] ?? source.files.at(0);
      const file =
        source.files.find((it) => it.key === key) ?? (route().get("file") ? null : first);
      if (!file) {
        pane = null;
        paneName = "";
        fill(
          content,
          placeholder(
            "empty",
            "That file has no change here",
            h("p", {}, "Choose one from the list."),
          ),
        );
      } else if (pane && paneName === sides + file.key) {
        pane.update(file);
      } else {
        pane = new FilePane(source.sides, file, source);
        paneName = sides + file.key;
        fill(content, pane.element);
        requestAnimationFrame(() => list.reveal(position()));
      }
      draw();
    },
    /** @param {string} key */
    press(key) {
      if (key === "/") filter.focus();
      else if (key === "j" || key === "k") {
        const rest =
          key === "j"
            ? entries.slice(position() + 1)
            : entries.slice(0, Math.max(0, position())).reverse();
        const next = rest.find((it) => !it.folder);
        if (next) go({ ...source.place, file: next.files[0].key });
      } else return pane?.press(key) ?? false;
      return true;
    },
  };
}

/**
 * Shows `child` as the only content of `parent`. If it is that already, it keeps its scroll position.
 * @param {HTMLElement} parent
 * @param {HTMLElement} child
 */
export function showOnly(parent, child) {
  if (parent.firstChild !== child) fill(parent, child);
}

/**
 * Returns the buttons that switch between attempts.
 * @param {Attempt | undefined} current
 */
export function attemptSwitch(current) {
  /** @type {[string, number][]} */
  const choices = (state.attempts ?? []).map((it) => [it.name, it.id]);
  return segments("Attempt", choices, current?.id ?? 0, switchAttempt);
}

/** Shows another attempt, at the same file if it has changed that too. @param {number} id */
export function switchAttempt(id) {
  const file = route().get("file");
  const hasFile =
    file &&
    route().get("view") === "files" &&
    state.attempts?.some((it) => it.id === id && it.byKey.has(file));
  go({ view: route().get("view"), attempt: id, file: hasFile ? file : null });
}

/**
 * Puts an attempt or one of its files back, and offers to take that back.
 * @param {{workspace: number, snapshot?: number, key?: string}} target
 * @param {string} done
 */
export async function restore(target, done) {
  const { before } = await call("restore", target);
  await poll();
  const undo = async () => {
    await call("restore", { ...target, snapshot: before });
    await poll();
  };
  if (before === null) toast("Nothing differs, so nothing was changed.");
  else toast(done, { action: ["Undo", undo] });
}

/** @returns {View} */
export function filesView() {
  const browser = fileBrowser();
  const bar = h("div", "bar");
  const body = h("div", "fill");

  /** @type {(attempt: Attempt, file: FileEntry) => Child} */
  const tools = (attempt, { key, path }) => {
    const others = state.attempts?.filter((it) => it !== attempt && it.byKey.has(key)) ?? [];
    const links = others.map((it) =>
      h("a", { href: link({ view: "files", attempt: it.id, file: key }) }, it.name),
    );
    const revert = () =>
      restore({ workspace: attempt.id, key }, `${path} in ${attempt.name} is as in the source.`);
    return [
      others.length > 0 &&
        h("span", "others", state.identical.has(key) ? "the same in" : "also changed in", links),
      button("Revert", revert, {
        title: `Put this file of ${attempt.name} back as it is in the source`,
      }),
    ];
  };

  function update() {
    const attempt = currentAttempt();
    const ignored = attempt?.survey?.ignored;
    const note =
      Boolean(ignored) && h("span", "note", `${count(ignored ?? 0, "ignored file")} left out`);
    keepingFocus(() => fill(bar, attemptSwitch(attempt), note));
    const error = attempt?.error ?? attempt?.surveyError;
    if (error) return void fill(body, failure(`${attempt?.name} cannot be read`, error, poll));
    if (!attempt?.survey) return void fill(body, placeholder("loading", "Loading…"));
    if (!attempt.survey.files.length) {
      const hint = h("p", {}, "Changes appear here as they are made.");
      return void fill(body, placeholder("empty", `${attempt.name} has no changes`, hint));
    }
    showOnly(body, browser.element);
    browser.show({
      sides: { workspace: attempt.id },
      files: attempt.survey.files,
      place: { view: "files", attempt: attempt.id },
      isAttempt: true,
      tools: (file) => tools(attempt, file),
    });
  }
  return { element: h("div", "column", bar, body), update, press: browser.press };
}
