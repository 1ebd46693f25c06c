// Calls the server, and describes what it returns.

import { dialog, h } from "./dom.js";

/**
 * @typedef {object} FileEntry
 * @property {string} key The name of its path in calls.
 * @property {string} path
 * @property {string | null} from Its earlier path.
 * @property {"added" | "modified" | "deleted"} kind
 * @property {string} id The id that picks the whole change. It changes with each write.
 * @property {string | null} base The version of its old side.
 */
/** @typedef {{key: string, path: string, kind: string, reason: string, with: string | null}} Conflict */
/** @typedef {{id: string, key: string, path: string, anchor: string, place: string, quote: string, text: string}} Comment */
/** @typedef {{line: string, status: number | null, started: string}} Command */
/** @typedef {{id: number, name: string, sources: string[], revision?: string, command?: Command | null, error?: string}} Polled */
/** @typedef {{files: FileEntry[], ignored: number, conflicts: Conflict[], commits: number, subjects: string[], comments: Comment[]}} Survey */
/** @typedef {{workspace: number, since?: number, until?: number | null, conflict?: boolean}} Sides */
/** @typedef {{id: string, old: [number, number], new: [number, number]}} Hunk */
/** @typedef {{texts: [string, string], hunks: Hunk[], divisible: boolean}} Lines */
/** @typedef {{media_type: string, base64: string}} Picture */
/** @typedef {{old: number | null, new: number | null, text: string}} RichLine */
/** @typedef {{column: number, address: string | null, changed: boolean, old: string | null, new: string | null, old_formula: string | null, new_formula: string | null}} Cell */
/** @typedef {{kind: string, old: number | null, new: number | null, label: string, cells: Cell[]}} Row */
/** @typedef {{name: string, letters: string | null, kind: string}} Column */
/** @typedef {{name: string, summary: string, kind: string, unit: string, counts: {unlisted: number}, lines: RichLine[], columns: Column[], rows: Row[], images: [Picture[], Picture[]]}} Section */
/** @typedef {{format: string | null, status: string, remarks: string[], sections: Section[]}} Rich */
/** @typedef {{file: FileEntry, rich: Rich, lines: Lines | null, images: [Picture | null, Picture | null]}} FileView */
/** @typedef {{workspace: number, key: string, id: string}} Pick */
/** @typedef {{path: string, method: string, problem: string | null}} FileMerge */
/** @typedef {{id: number, files: FileEntry[], conflicts: Conflict[], refused: Conflict[], waiting: string[], merges: FileMerge[], picks: Pick[]}} Draft */
/** @typedef {{draft: Draft | null, applied: {count: number, workspace: string, picks: Pick[]}[]}} Landing */

/** A call that failed. Its `status` is 0 if the server did not answer. */
export class CallError extends Error {
  /**
   * @param {string} message
   * @param {number} status
   * @param {boolean} canForce
   */
  constructor(message, status, canForce = false) {
    super(message);
    this.status = status;
    this.canForce = canForce;
  }
}

/**
 * @param {string} name
 * @param {string} body
 * @returns {Promise<any>}
 */
async function post(name, body) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const reply = await fetch(`/api/${name}`, { method: "POST", headers, body }).catch(() => {
    throw new CallError("the server does not answer", 0);
  });
  const value = await reply.json();
  if (!reply.ok) throw new CallError(value.message, reply.status, value.can_force);
  return value;
}

/**
 * @param {string} name
 * @param {unknown} [values]
 */
export function call(name, values = {}) {
  return post(name, JSON.stringify(values));
}

/**
 * Makes a call that writes to the source. If a program has a file open there, it asks first, and
 * returns `null` if the user declines.
 * @param {string} name
 * @param {object} values
 */
export async function callUnlessOpen(name, values) {
  try {
    return await call(name, values);
  } catch (error) {
    if (!(error instanceof CallError && error.canForce)) throw error;
    const isForced = await dialog("A file is open", h("p", {}, error.message), "Write it anyway");
    return isForced ? call(name, { ...values, force: true }) : null;
  }
}

/** Takes the token out of the address, so that it is in no bookmark or screenshot. */
export async function signIn() {
  const given = new URLSearchParams(location.hash.slice(1));
  const token = given.get("token");
  const code = given.get("code");
  if (!token && !code) return;
  given.delete("token");
  given.delete("code");
  history.replaceState(null, "", `/#${given}`);
  sessionStorage.setItem("token", token ?? (await post("session", code ?? "")).token);
}
