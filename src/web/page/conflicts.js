// Resolves conflicts: region by region where a file has markers, and otherwise by taking one side.

import { call } from "./api.js";
import { attemptSwitch, showOnly } from "./browser.js";
import {
  button,
  count,
  failure,
  fill,
  h,
  keepingFocus,
  placeholder,
  segments,
  toast,
  visible,
  visibleName,
} from "./dom.js";
import { FilePane } from "./file.js";
import { attemptOf, currentAttempt, go, link, poll, route, state } from "./state.js";

/** @import {Conflict} from "./api.js" */
/** @import {Place, View} from "./state.js" */

/** @typedef {{text: string, ours?: undefined} | {ours: string, theirs: string}} Region */
/** @typedef {Conflict & {regions?: Region[], version?: string, editable?: boolean}} Details */
/** @typedef {"ours" | "theirs" | "both" | {text: string}} Choice */

/**
 * The conflicts of one workspace.
 * @typedef {object} Source
 * @property {number} workspace
 * @property {(conflict: Conflict) => string} name What its own side of one is called.
 * @property {Conflict[]} conflicts
 * @property {Place} place
 * @property {(conflict: Conflict) => string[]} [explain] Further facts about one.
 * @property {() => Promise<unknown>} resolved Reads the state again.
 */

const CONTEXT = 3;

/**
 * Shows the agreed lines that are next to a disputed region.
 * @param {string} text
 * @param {boolean} isFirst
 * @param {boolean} isLast
 */
function agreed(text, isFirst, isLast) {
  const lines = text.replace(/\r?\n$/, "").split(/\r?\n/);
  const above = isFirst ? [] : lines.slice(0, CONTEXT);
  const below = isLast ? [] : lines.slice(-CONTEXT);
  const shown = lines.length > above.length + below.length ? [...above, "⋯", ...below] : lines;
  return text && h("pre", "agreed", visible(shown.join("\n")));
}

/**
 * @param {{ours: string, theirs: string}} region
 * @param {string[]} names Those of our side and of theirs.
 * @param {boolean} isEditable
 * @param {(choice: Choice) => void} choose
 */
function disputed(region, names, isEditable, choose) {
  const [ours, theirs] = [region.ours, region.theirs].map((text) => text.replaceAll("\r\n", "\n"));
  const element = h("div", {
    className: "region",
    role: "group",
    "aria-label": "Conflicting lines",
  });
  const box = h("textarea", {
    value: ours + theirs,
    spellcheck: false,
    "aria-label": "Resolved lines",
  });
  box.rows = Math.min(20, box.value.split("\n").length + 1);
  box.oninput = () => choose({ text: box.value });

  /** @param {string} chosen */
  function draw(chosen) {
    /** @type {[string, string][]} */
    const choices = [
      [`Keep ${names[0]}`, "ours"],
      [`Take ${names[1]}`, "theirs"],
      ["Both", "both"],
    ];
    if (isEditable) choices.push(["Edit", "edit"]);
    /** @type {(text: string, side: string, position: number) => HTMLElement} */
    const side = (text, name, position) =>
      h(
        "div",
        chosen === name || chosen === "both" ? "side chosen" : "side",
        h("h3", {}, names[position]),
        h("pre", {}, text ? visible(text) : h("em", {}, "no lines")),
      );
    const pick = (/** @type {string} */ it) => {
      choose(it === "ours" || it === "theirs" || it === "both" ? it : { text: box.value });
      draw(it);
    };
    const buttons = segments("Resolution", choices, chosen, pick);
    fill(
      element,
      h("div", "pair", side(ours, "ours", 0), side(theirs, "theirs", 1)),
      buttons,
      chosen === "edit" && box,
    );
    const pressed = chosen === "edit" ? box : buttons.querySelector("[aria-pressed=true]");
    if (pressed instanceof HTMLElement) pressed.focus();
  }
  draw("");
  return element;
}

/**
 * @param {Source} source
 * @param {Conflict} conflict
 */
function conflictPane(source, conflict) {
  const { workspace } = source;
  const { key, path } = conflict;
  const names = [source.name(conflict), conflict.with ?? "the folder"];
  const body = h("div", "conflict-body", placeholder("loading", "Loading…"));
  /** @type {FilePane | null} */
  let comparison = null;

  /** @param {unknown} how */
  async function resolve(how) {
    try {
      await call("resolve", { workspace, key, how });
      toast(`Resolved ${path}.`);
    } finally {
      await source.resolved();
    }
  }

  /** @param {Details} details */
  function byRegions({ regions = [], version, editable = false }) {
    const choices = /** @type {(Choice | null)[]} */ ([]);
    const save = button("Save the resolution", () => resolve({ regions: { version, choices } }), {
      className: "primary",
    });
    const parts = regions.map((region, position) => {
      if (region.ours === undefined)
        return agreed(region.text, position === 0, position === regions.length - 1);
      const number = choices.push(null) - 1;
      return disputed(region, names, editable, (choice) => {
        choices[number] = choice;
        save.disabled = choices.includes(null);
      });
    });
    save.disabled = choices.length > 0;
    const note = choices.length
      ? `Choose for ${count(choices.length, "region")}. All other edits of both sides are kept.`
      : "The markers have been edited out.";
    return [...parts, h("div", "buttons", h("span", "note", note), save)];
  }

  async function load() {
    try {
      /** @type {Details} */
      const details = await call("conflict", { workspace, key });
      if (details.regions) return void fill(body, byRegions(details));
      comparison = new FilePane(
        { workspace, conflict: true },
        { key, path: `From ${names[0]} to ${names[1]}` },
      );
      fill(
        body,
        h(
          "p",
          "note",
          `The difference is shown from ${names[0]} to ${names[1]}. One side's whole file has to be chosen.`,
        ),
        comparison.element,
      );
    } catch (error) {
      fill(body, failure("This conflict cannot be shown", error, load));
    }
  }

  load();
  const facts = source.explain?.(conflict) ?? [conflict.reason];
  const element = h(
    "section",
    { className: "conflict", "aria-label": "Conflict" },
    h(
      "header",
      "file-head",
      h("h2", {}, visibleName(path)),
      h("span", "spacer"),
      button(`Whole file from ${names[0]}`, () => resolve("ours")),
      button(`Whole file from ${names[1]}`, () => resolve("theirs")),
    ),
    h(
      "ul",
      "remarks problem",
      facts.map((it) => h("li", {}, visible(it))),
    ),
    body,
  );
  return { element, update: () => comparison?.update() };
}

export function conflictBrowser() {
  const list = h("div", "list");
  const content = h("div", "content");
  const element = h("div", "browser", h("nav", { "aria-label": "Conflicts" }, list), content);
  /** @type {ReturnType<typeof conflictPane> | null} */
  let pane = null;
  let paneName = "";
  /** @type {(step: number) => void} */
  let move = () => {};

  return {
    element,
    /** @param {Source} source */
    show(source) {
      const { conflicts, place } = source;
      const open = conflicts.find((it) => it.key === route().get("file")) ?? conflicts[0];
      /** @param {Conflict} it */
      const row = (it) => {
        const href = link({ ...place, file: it.key });
        const name = h(
          "a",
          { href, "aria-current": it === open, "data-focus": href },
          visibleName(it.path),
        );
        return h("div", it === open ? "row open" : "row", name, h("span", "kind deleted", "C"));
      };
      keepingFocus(() => fill(list, conflicts.map(row)));
      move = (step) =>
        go({ ...place, file: (conflicts[conflicts.indexOf(open) + step] ?? open).key });
      const name = JSON.stringify([source.workspace, open]);
      if (name === paneName) return pane?.update();
      paneName = name;
      pane = conflictPane(source, open);
      fill(content, pane.element);
    },
    /** Makes the next `show` read the conflict again. */
    forget() {
      paneName = "";
    },
    /** @param {string} key */
    press(key) {
      if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
      return key === "j" || key === "k";
    },
  };
}

/** @returns {View} */
export function conflictsView() {
  const browser = conflictBrowser();
  const bar = h("div", "bar");
  const body = h("div", "fill");
  function update() {
    const first = state.attempts?.find((it) => it.survey?.conflicts.length);
    const attempt = attemptOf(route().get("attempt")) ?? first ?? currentAttempt();
    keepingFocus(() => fill(bar, attemptSwitch(attempt)));
    if (!attempt?.survey?.conflicts.length) {
      const hint = h("p", {}, "Conflicts between the changes that you tick appear in the preview.");
      return void fill(body, placeholder("empty", `${attempt?.name} has no conflicts`, hint));
    }
    const resolved = async () => {
      await poll();
      browser.forget();
      update();
    };
    showOnly(body, browser.element);
    const place = { view: "conflicts", attempt: attempt.id };
    browser.show({
      workspace: attempt.id,
      name: () => attempt.name,
      conflicts: attempt.survey.conflicts,
      place,
      resolved,
    });
  }
  return { element: h("div", "column", bar, body), update, press: browser.press };
}
