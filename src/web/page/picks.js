// The files and hunks that are ticked. They outlast a reload of the tab.

import { call } from "./api.js";
import { toast } from "./dom.js";
import { attemptOf, notify, state } from "./state.js";

/** @import {FileEntry, FileView, Hunk} from "./api.js" */
/** @import {Ticked} from "./dom.js" */

/**
 * What is ticked in one file of one attempt.
 * @typedef {object} FilePicks
 * @property {number} workspace
 * @property {string} key
 * @property {string} path
 * @property {string} id The file's id when it was last seen.
 * @property {string[] | null} hunks The ids of the ticked hunks, or `null` for the whole file.
 */

/** @type {Map<string, FilePicks>} */
const ticked = new Map(JSON.parse(sessionStorage.getItem("picks") ?? "[]"));

addEventListener("pagehide", () => sessionStorage.setItem("picks", JSON.stringify([...ticked])));

/**
 * @param {number} workspace
 * @param {string} key
 */
function nameOf(workspace, key) {
  return `${workspace} ${key}`;
}

/**
 * @param {number} workspace
 * @param {FileEntry[]} files
 * @returns {Ticked}
 */
export function tickedOf(workspace, files) {
  const picks = files.map((file) => ticked.get(nameOf(workspace, file.key)));
  if (!picks.some(Boolean)) return "none";
  return picks.every((it) => it?.hunks === null) ? "all" : "some";
}

/**
 * @param {number} workspace
 * @param {FileEntry[]} files
 * @param {boolean} isTicked
 */
export function tickFiles(workspace, files, isTicked) {
  for (const { key, path, id } of files) {
    if (isTicked) ticked.set(nameOf(workspace, key), { workspace, key, path, id, hunks: null });
    else ticked.delete(nameOf(workspace, key));
  }
  notify();
}

/**
 * @param {number} workspace
 * @param {string} key
 * @param {string} hunk
 */
export function isHunkTicked(workspace, key, hunk) {
  const picks = ticked.get(nameOf(workspace, key));
  return picks !== undefined && (picks.hunks?.includes(hunk) ?? true);
}

/**
 * @param {number} workspace
 * @param {FileEntry} file
 * @param {Hunk[]} all The file's hunks.
 * @param {string} hunk
 * @param {boolean} isTicked
 */
export function tickHunk(workspace, file, all, hunk, isTicked) {
  const { key, path, id } = file;
  const ids = all.map((it) => it.id);
  const hunks = ids.filter((it) => (it === hunk ? isTicked : isHunkTicked(workspace, key, it)));
  if (hunks.length === 0 || hunks.length === all.length)
    return tickFiles(workspace, [file], isTicked);
  ticked.set(nameOf(workspace, key), { workspace, key, path, id, hunks });
  notify();
}

export function clearPicks() {
  ticked.clear();
  notify();
}

/** Returns the picks in the order of the attempts, which is the order in which they are merged. */
export function allPicks() {
  const files = (state.attempts ?? []).flatMap((attempt) =>
    [...ticked.values()].filter((it) => it.workspace === attempt.id),
  );
  return files.flatMap(({ workspace, key, id, hunks }) =>
    (hunks ?? [id]).map((it) => ({ workspace, key, id: it })),
  );
}

export function pickCounts() {
  const all = [...ticked.values()];
  return {
    files: all.filter((it) => !it.hunks).length,
    hunks: all.reduce((sum, it) => sum + (it.hunks?.length ?? 0), 0),
    attempts: new Set(all.map((it) => it.workspace)).size,
  };
}

/** @type {WeakMap<object, Set<string>>} */
const appliedIds = new WeakMap();

/**
 * Returns whether this review has applied a file or a hunk.
 * @param {number} workspace
 * @param {string} id
 */
export function wasApplied(workspace, id) {
  const { applied } = state.landing;
  if (!appliedIds.has(applied)) {
    const picks = applied.flatMap((it) => it.picks);
    appliedIds.set(applied, new Set(picks.map((it) => nameOf(it.workspace, it.id))));
  }
  return appliedIds.get(applied)?.has(nameOf(workspace, id)) ?? false;
}

/** @param {string[]} paths */
function warn(paths) {
  const others = paths.length > 1 ? ` and ${paths.length - 1} more` : "";
  toast(`${paths[0]}${others} changed after you ticked it. What changed is no longer ticked.`, {
    isError: true,
  });
  notify();
}

/** @param {FilePicks} picks */
async function dropChangedHunks(picks) {
  const { workspace, key } = picks;
  /** @type {FileView | null} */
  const view = await call("file", { sides: { workspace }, key }).catch(() => null);
  const present = view?.lines?.divisible ? view.lines.hunks.map((it) => it.id) : [];
  const kept = picks.hunks?.filter((it) => present.includes(it)) ?? [];
  if (ticked.get(nameOf(workspace, key)) !== picks || kept.length === picks.hunks?.length) return;
  picks.hunks = kept;
  if (!kept.length) ticked.delete(nameOf(workspace, key));
  warn([picks.path]);
}

/** Unticks what an agent has changed since it was ticked, so that nothing is applied unseen. */
export function dropOutdatedPicks() {
  const dropped = [];
  for (const [name, picks] of state.attempts ? ticked : []) {
    const attempt = attemptOf(picks.workspace);
    const now = attempt?.byKey.get(picks.key);
    if ((attempt && !attempt.survey) || now?.id === picks.id) continue;
    if (now && picks.hunks) {
      picks.id = now.id;
      dropChangedHunks(picks);
    } else {
      ticked.delete(name);
      dropped.push(picks.path);
    }
  }
  if (dropped.length) warn(dropped);
}
