// An attempt's steps, each with its diff and the way back to before it.

import { call } from "./api.js";
import { attemptSwitch, fileBrowser, restore, showOnly } from "./browser.js";
import {
  button,
  clock,
  dialog,
  failure,
  fill,
  h,
  keepingFocus,
  placeholder,
  visibleName,
} from "./dom.js";
import { currentAttempt, go, link, route } from "./state.js";

/** @import {FileEntry} from "./api.js" */
/** @import {Attempt, View} from "./state.js" */

/**
 * A step, or a snapshot with a name. The diff of a snapshot is all that has changed since.
 * @typedef {{number: number, until: number | null, name: string | null, step: string, time: string, by: string | null}} Step
 */

/**
 * The latest reply to a call, which is made again whenever its version changes. Until the reply
 * comes, an earlier one for the same arguments is kept.
 * @template T
 */
class Latest {
  /**
   * @param {string} name
   * @param {() => void} arrived
   */
  constructor(name, arrived) {
    this.name = name;
    this.arrived = arrived;
    /** @type {T | undefined} */
    this.value = undefined;
    /** @type {unknown} */
    this.error = undefined;
    this.asked = ["", ""];
  }

  /**
   * @param {object} values
   * @param {string} version
   */
  get(values, version) {
    const asked = [JSON.stringify(values), version];
    if (asked[0] !== this.asked[0]) this.value = undefined;
    if (asked[0] !== this.asked[0] || version !== this.asked[1]) this.ask(values, asked);
    return this.value;
  }

  /**
   * @param {object} values
   * @param {string[]} asked
   */
  async ask(values, asked) {
    this.asked = asked;
    this.error = undefined;
    const reply = await call(this.name, values).then(
      (value) => ({ value }),
      (error) => ({ error }),
    );
    if (asked !== this.asked) return;
    Object.assign(this, reply);
    this.arrived();
  }

  /** Returns what to show while there is no reply. @param {string} what */
  placeholder(what) {
    if (!this.error) return placeholder("loading", "Loading…");
    return failure(`${what} cannot be read`, this.error, () =>
      this.ask(JSON.parse(this.asked[0]), [...this.asked]),
    );
  }
}

/** @param {Step} step */
function titleOf({ name, step }) {
  return visibleName(name === null ? step : `snapshot ${name}`);
}

/** @returns {View} */
export function timelineView() {
  const browser = fileBrowser();
  const steps = /** @type {Latest<Step[]>} */ (new Latest("timeline", update));
  const files = /** @type {Latest<FileEntry[]>} */ (new Latest("files", update));
  const bar = h("div", "bar");
  const list = h("ol", { className: "steps", "aria-label": "Steps" });
  const diff = h("div", "fill");
  const both = h("div", "timeline", list, diff);
  const body = h("div", "fill");
  /** The step that is shown if the address names none. It stays while new steps arrive. */
  let usual = { workspace: 0, number: 0 };
  /** @type {(by: number) => void} */
  let move = () => {};

  /**
   * @param {Attempt} attempt
   * @param {Step} step
   */
  function restoreButton({ id, name }, step) {
    const where = step.name === null ? "before this step" : "this snapshot";
    const action = async () => {
      const question = h(
        "p",
        {},
        `All files of ${name} go back to ${where}. The source is not changed, and you can undo this.`,
      );
      if (await dialog(`Restore ${name}?`, question, "Restore")) {
        await restore({ workspace: id, snapshot: step.number }, `Restored ${name}.`);
      }
    };
    return button(`Restore to ${where}`, action);
  }

  function update() {
    const attempt = currentAttempt();
    if (!attempt || route().get("view") !== "timeline") return;
    const workspace = attempt.id;
    const all = steps.get({ workspace }, attempt.revision ?? "");
    const wanted = Number(route().get("step") ?? (usual.workspace === workspace && usual.number));
    const step = all?.find((it) => it.number === wanted) ?? all?.at(0);
    keepingFocus(() =>
      fill(bar, attemptSwitch(attempt), h("span", "spacer"), step && restoreButton(attempt, step)),
    );
    if (!all || steps.error) return void fill(body, steps.placeholder("The steps"));
    if (!step) {
      const hint = h("p", {}, "Each command, tool call and burst of writes becomes a step.");
      return void fill(body, placeholder("empty", `${attempt.name} has no steps yet`, hint));
    }
    usual = { workspace, number: step.number };

    /** @param {Step} it */
    const placeOf = (it) => ({ view: "timeline", attempt: workspace, step: it.number });
    /** @param {Step} it */
    const item = (it) => {
      const props = {
        href: link(placeOf(it)),
        title: titleOf(it),
        "aria-current": it === step,
        "data-focus": `step ${it.number}`,
      };
      const details = h(
        "span",
        "note",
        [clock(it.time), it.by && visibleName(it.by).trim()].filter(Boolean).join(" · "),
      );
      return h(
        "li",
        it.name === null ? "" : "named",
        h("a", props, h("strong", {}, titleOf(it)), details),
      );
    };
    move = (by) => go(placeOf(all[all.indexOf(step) + by] ?? step));
    showOnly(body, both);
    keepingFocus(() => fill(list, all.map(item)));

    const sides = { workspace, since: step.number, until: step.until };
    const changed = files.get(sides, step.until === null ? (attempt.revision ?? "") : "");
    if (!changed || files.error) return void fill(diff, files.placeholder("This step"));
    if (!changed.length) {
      const title =
        step.name === null
          ? "This step has no changes to show"
          : "Nothing has changed since this snapshot";
      return void fill(
        diff,
        placeholder("empty", title, h("p", {}, "Ignored files and .git are left out.")),
      );
    }
    /** @param {FileEntry} file */
    const tools = ({ key, path }) =>
      button(
        "Restore this file",
        () =>
          restore(
            { workspace, snapshot: step.number, key },
            `Restored ${path} in ${attempt.name}.`,
          ),
        {
          title: "Put only this file back as it was before",
        },
      );
    showOnly(diff, browser.element);
    browser.show({ sides, files: changed, place: placeOf(step), tools });
  }

  /** @param {string} key */
  function press(key) {
    if (key !== "J" && key !== "K") return browser.press(key);
    move(key === "J" ? 1 : -1);
    return true;
  }
  return { element: h("div", "column", bar, body), update, press };
}
