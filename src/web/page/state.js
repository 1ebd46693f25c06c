// What the page knows of the attempts, and the loop that keeps it up to date.

import { call } from "./api.js";
import { messageOf } from "./dom.js";

/** @import {FileEntry, Landing, Polled, Survey} from "./api.js" */

/**
 * @typedef {object} Known
 * @property {Survey} [survey] Missing until it has first been read.
 * @property {Map<string, FileEntry>} byKey Its files.
 * @property {string} [surveyed] The revision that `survey` shows.
 * @property {string} [surveyError]
 * @property {{added: number, removed: number}} [lines]
 * @typedef {Polled & Known} Attempt
 */

/**
 * One screen of the page.
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {() => void} update Shows the present state and address.
 * @property {(key: string) => boolean} [press] Handles a key, and returns whether it did.
 */

const POLL_MS = 1000;

export const state = {
  /** @type {Attempt[] | null} */
  attempts: null,
  /** The paths at which all attempts that changed them agree. @type {Set<string>} */
  identical: new Set(),
  /** @type {Landing} */
  landing: { draft: null, applied: [] },
  /** Why the last poll failed. @type {unknown} */
  error: null,
};

/** @type {Set<() => void>} */
const listeners = new Set();

/** @param {() => void} listener */
export function subscribe(listener) {
  listeners.add(listener);
}

/** Makes the page show what has changed. */
export function notify() {
  for (const listener of listeners) listener();
}

/** @param {number | string | null} id */
export function attemptOf(id) {
  return state.attempts?.find((attempt) => attempt.id === Number(id));
}

/** Returns the place in the page that the address names. */
export function route() {
  return new URLSearchParams(location.hash.slice(1));
}

/** @typedef {Record<string, string | number | null | undefined>} Place */

/** @param {Place} place */
export function link(place) {
  const given = Object.entries(place).filter(([, value]) => value != null);
  return `#${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/** @param {Place} place */
export function go(place) {
  history.pushState(null, "", link(place));
  notify();
}

/** Returns the attempt that the address names, or else the first that has changes. */
export function currentAttempt() {
  const all = state.attempts ?? [];
  return attemptOf(route().get("attempt")) ?? all.find((it) => it.byKey.size) ?? all.at(0);
}

/**
 * Returns the function that reads a setting which the browser keeps, and the one that changes it.
 * @param {string} name
 * @param {string} usual
 * @returns {[() => string, (value: string) => void]}
 */
export function setting(name, usual) {
  /** @param {string} value */
  const set = (value) => {
    localStorage.setItem(name, value);
    notify();
  };
  return [() => localStorage.getItem(name) ?? usual, set];
}

/** @param {Attempt} attempt */
async function survey(attempt) {
  const revision = attempt.revision;
  try {
    attempt.survey = /** @type {Survey} */ (await call("survey", { workspace: attempt.id }));
    attempt.byKey = new Map(attempt.survey.files.map((file) => [file.key, file]));
    attempt.surveyed = revision;
    attempt.surveyError = undefined;
  } catch (error) {
    attempt.surveyError = messageOf(error);
  }
  notify();
}

let comparing = Promise.resolve();
let isComparisonQueued = false;

/** Asks for the counts of lines, which come late because every changed file is read for them. */
function compareLater() {
  if (isComparisonQueued) return;
  isComparisonQueued = true;
  comparing = comparing.then(async () => {
    isComparisonQueued = false;
    const began = performance.now();
    // The counts are an extra, and the surveys report whatever is wrong with an attempt.
    const found = await call("compare").catch(() => null);
    for (const lines of found?.lines ?? []) Object.assign(attemptOf(lines.id) ?? {}, { lines });
    state.identical = new Set(found?.identical);
    notify();
    await pause(4 * (performance.now() - began));
  });
}

/** @param {number} ms */
function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

let lastPolled = "";

async function pollOnce() {
  try {
    /** @type {Polled[]} */
    const polled = (await call("poll")).attempts;
    const text = JSON.stringify(polled);
    if (text !== lastPolled || state.error) {
      lastPolled = text;
      state.error = null;
      state.attempts = polled.map((it) =>
        Object.assign(attemptOf(it.id) ?? { byKey: new Map() }, { error: undefined }, it),
      );
      notify();
    }
  } catch (error) {
    state.error = error;
    return notify();
  }
  const outdated = state.attempts?.filter((it) => !it.error && it.surveyed !== it.revision) ?? [];
  await Promise.all(outdated.map(survey));
  if (outdated.length) compareLater();
}

let polling = Promise.resolve();

/** Brings the attempts up to date. Calls take turns, so an older reply never follows a newer one. */
export function poll() {
  polling = polling.then(pollOnce);
  return polling;
}

/** Polls for as long as the page is open, and less often where that takes long. */
export async function keepPolling() {
  for (;;) {
    const began = performance.now();
    if (!document.hidden || !state.attempts) await poll();
    await pause(Math.max(POLL_MS, 3 * (performance.now() - began)));
  }
}
