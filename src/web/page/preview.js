// Previews the ticked changes as they would be written, applies them, and undoes that.

import { call, callUnlessOpen } from "./api.js";
import { fileBrowser, showOnly } from "./browser.js";
import { conflictBrowser } from "./conflicts.js";
import {
  button,
  count,
  failure,
  fill,
  h,
  keepingFocus,
  placeholder,
  toast,
  visible,
} from "./dom.js";
import { allPicks, clearPicks, pickCounts } from "./picks.js";
import { attemptOf, go, notify, poll, route, state } from "./state.js";

/** @import {Conflict, Draft, Pick} from "./api.js" */
/** @import {View} from "./state.js" */

/** The preview that is being built, or why the last one failed. */
const building = { isBusy: false, error: /** @type {unknown} */ (null) };

export async function readLanding() {
  state.landing = await call("landing");
  notify();
}

/** @param {Pick[]} picks */
function isPreviewed(picks) {
  return JSON.stringify(state.landing.draft?.picks) === JSON.stringify(picks);
}

async function build() {
  if (building.isBusy) return;
  Object.assign(building, { isBusy: true, error: null });
  state.landing = { ...state.landing, draft: null };
  notify();
  try {
    state.landing = await call("preview", allPicks());
  } catch (error) {
    building.error = error;
  }
  building.isBusy = false;
  notify();
}

/** Shows the preview. One that has the same picks is kept, with the conflicts that were resolved. */
export async function openPreview() {
  const picks = allPicks();
  if (!picks.length) return toast("Tick a file or a hunk first.");
  go({ view: "preview" });
  if (!isPreviewed(picks)) await build();
}

/** @param {Draft} draft */
async function apply(draft) {
  const landing = await callUnlessOpen("apply", { draft: draft.id });
  if (!landing) return;
  state.landing = landing;
  clearPicks();
  go({ view: "overview" });
  toast(draft.files.length ? "Applied to the source." : "The source has all of it already.");
  await poll();
}

async function undo() {
  try {
    if (await callUnlessOpen("undo", {})) toast("The source is as it was before that apply.");
  } finally {
    await Promise.all([readLanding(), poll()]);
  }
}

/** Returns the content of the bar at the bottom. */
export function tray() {
  const { files, hunks, attempts } = pickCounts();
  const parts = [files > 0 && count(files, "file"), hunks > 0 && count(hunks, "hunk")].filter(
    Boolean,
  );
  const last = state.landing.applied.at(-1);
  return [
    attempts
      ? h("strong", {}, `${parts.join(" and ")} ticked in ${count(attempts, "attempt")}`)
      : h("span", "note", "Tick files and hunks, from any attempts, to apply them together."),
    attempts > 0 && button("Clear", clearPicks, { className: "quiet" }),
    h("span", "spacer"),
    last &&
      h(
        "span",
        { className: "note", title: `Later: sandfs apply ${last.workspace} --undo` },
        `Applied ${count(last.count, "change")}`,
      ),
    last && button("Undo apply", undo),
    route().get("view") !== "preview" &&
      button("Preview", openPreview, { className: "primary", disabled: !attempts }),
  ];
}

/**
 * Names what the preview had at a conflict's path: the picks of earlier attempts, or else the source.
 * @param {Draft} draft
 * @param {Conflict} conflict
 */
function ownSide({ picks, waiting }, conflict) {
  const pickers = picks.filter((it) => it.key === conflict.key);
  const names = new Set(pickers.map((it) => attemptOf(it.workspace)?.name ?? "a deleted attempt"));
  const earlier = [...names].filter((name) => name !== conflict.with && !waiting.includes(name));
  return earlier.join(" and ") || "the source";
}

/**
 * @param {Draft} draft
 * @param {Conflict} conflict
 */
function explain(draft, conflict) {
  const tried = draft.merges.filter((it) => it.path === conflict.path && it.problem);
  const reason = conflict.reason.replace(/\bhere\b/, `in ${ownSide(draft, conflict)}`);
  return [
    conflict.with ? reason : conflict.reason,
    ...tried.map((it) => `it cannot be merged by ${it.method}: ${it.problem}`),
  ];
}

/** @param {Draft} draft */
function summary({ files, conflicts, waiting }) {
  if (!conflicts.length)
    return `${count(files.length, "file")} will change in the source, as shown here.`;
  const later = waiting.length
    ? ` The picks of ${waiting.join(" and ")} are merged after that.`
    : "";
  return `Resolve ${count(conflicts.length, "conflict")} first. That changes only this preview.${later}`;
}

/** @returns {View} */
export function previewView() {
  const files = fileBrowser();
  const conflicts = conflictBrowser();
  const bar = h("div", "bar");
  const notes = h("div");
  const body = h("div", "fill");

  async function discard() {
    state.landing = await call("discard");
    go({ view: "overview" });
  }

  /** @param {Draft} draft */
  function showDraft(draft) {
    const isOutdated = !isPreviewed(allPicks());
    const isBlocked =
      draft.conflicts.length + draft.refused.length + draft.waiting.length > 0 || isOutdated;
    keepingFocus(() =>
      fill(
        bar,
        h(
          "strong",
          { role: "status" },
          isOutdated ? "What is ticked has changed since this preview was made." : summary(draft),
        ),
        h("span", "spacer"),
        button("Discard", discard),
        button("Preview again", build),
        button("Apply", () => apply(draft), { className: "primary", disabled: isBlocked }),
      ),
    );
    const merged = draft.merges
      .filter((it) => !it.problem)
      .map((it) => `${it.path}: merged by ${it.method}`);
    const facts = [...draft.refused.map((it) => `${it.path}: ${it.reason}`), ...merged];
    const tone = draft.refused.length ? "remarks problem" : "remarks";
    fill(
      notes,
      facts.length > 0 &&
        h(
          "ul",
          tone,
          facts.map((it) => h("li", {}, visible(it))),
        ),
    );
    const place = { view: "preview" };
    if (draft.conflicts.length) {
      const resolved = async () => {
        conflicts.forget();
        await readLanding();
      };
      showOnly(body, conflicts.element);
      conflicts.show({
        workspace: draft.id,
        name: (it) => ownSide(draft, it),
        conflicts: draft.conflicts,
        place,
        resolved,
        explain: (it) => explain(draft, it),
      });
    } else if (draft.files.length) {
      // The address may still name the last conflict's file, which need not be a change.
      if (!draft.files.some((it) => it.key === route().get("file")))
        history.replaceState(null, "", "#view=preview");
      showOnly(body, files.element);
      files.show({ sides: { workspace: draft.id }, files: draft.files, place });
    } else {
      fill(body, placeholder("empty", "The source has all of this already"));
    }
  }

  function update() {
    const { draft } = state.landing;
    bar.hidden = notes.hidden = !draft;
    if (draft) showDraft(draft);
    else if (building.isBusy)
      fill(body, placeholder("loading", "Merging your picks with the source…"));
    else if (building.error)
      fill(body, failure("The preview cannot be made", building.error, build));
    else
      fill(
        body,
        placeholder(
          "empty",
          "There is no preview",
          h("p", {}, "Tick files and hunks first."),
          allPicks().length > 0 && button("Make the preview", build),
        ),
      );
  }

  /** @param {string} key */
  const press = (key) => (state.landing.draft?.conflicts.length ? conflicts : files).press(key);
  return { element: h("div", "column", bar, notes, body), update, press };
}
