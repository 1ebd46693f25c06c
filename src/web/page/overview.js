// The attempts side by side: a column for each, and a row for each file that any of them changed.

import { showOnly } from "./browser.js";
import {
  checkbox,
  clock,
  count,
  fill,
  h,
  keepingFocus,
  kindBadge,
  placeholder,
  visibleName,
} from "./dom.js";
import { virtualList } from "./list.js";
import { tickFiles, tickedOf, wasApplied } from "./picks.js";
import { go, link, state } from "./state.js";

/** @import {Command, FileEntry} from "./api.js" */
/** @import {Attempt, View} from "./state.js" */

/** @typedef {{key: string, path: string, count: number}} Row */

/** How many subjects of commits a column shows. */
const SUBJECTS = 2;

/** @param {Command | null | undefined} command */
function commandLine(command) {
  if (!command) return h("p", "note", "no command has run");
  const { line, status, started } = command;
  const tone = status === null ? "warning" : status ? "bad" : "good";
  return h(
    "p",
    { className: "command", title: `${visibleName(line)}\nStarted ${clock(started)}` },
    h("span", `badge ${tone}`, status === null ? "running" : `exit ${status}`),
    h("code", {}, visibleName(line)),
  );
}

/**
 * @param {Attempt} attempt
 * @param {FileEntry[]} files Its files in the rows that are shown.
 */
function columnHead(attempt, files) {
  const { id, name, survey, lines } = attempt;
  const tick =
    files.length > 0 &&
    checkbox(`Take all of ${name}`, tickedOf(id, files), (on) => tickFiles(id, files, on));
  const title = h(
    "h2",
    {},
    tick,
    h("a", { href: link({ view: "files", attempt: id }), "data-focus": `open ${id}` }, name),
  );
  const props = { className: "attempt", role: "group", "aria-label": name };
  const error = attempt.error ?? attempt.surveyError;
  if (error || !survey)
    return h("div", props, title, h("p", error ? "problem" : "note", error ?? "Loading…"));
  const conflicts = survey.conflicts.length;
  return h(
    "div",
    props,
    title,
    h(
      "p",
      "figures",
      survey.files.length ? count(survey.files.length, "file") : "no changes",
      lines &&
        survey.files.length > 0 && [
          h("span", "plus", `+${lines.added}`),
          h("span", "minus", `−${lines.removed}`),
        ],
      conflicts > 0 &&
        h(
          "a",
          { className: "badge bad", href: link({ view: "conflicts", attempt: id }) },
          count(conflicts, "conflict"),
        ),
    ),
    commandLine(attempt.command),
    survey.commits > 0 &&
      h(
        "p",
        { className: "note", title: survey.subjects.map(visibleName).join("\n") },
        count(survey.commits, "commit"),
      ),
    survey.subjects
      .slice(0, SUBJECTS)
      .map((it) => h("p", { className: "subject", title: visibleName(it) }, visibleName(it))),
  );
}

/** @returns {View} */
export function overviewView() {
  /** @type {Row[]} */
  let all = [];
  /** @type {Row[]} */
  let rows = [];
  /** The maps that `all` was made from. @type {unknown[]} */
  let made = [];
  let cursor = -1;

  /**
   * @param {Attempt} attempt
   * @param {Row} row
   */
  function cell({ id, name, byKey }, { key, path }) {
    const file = byKey.get(key);
    if (!file) return h("div", "cell");
    const href = link({ view: "files", attempt: id, file: key });
    const label = `${visibleName(path)} in ${name}`;
    return h(
      "div",
      "cell",
      checkbox(`Take ${label}`, tickedOf(id, [file]), (on) => tickFiles(id, [file], on)),
      h(
        "a",
        { href, "aria-label": `Open ${label}`, "data-focus": href },
        kindBadge(file.from ? "renamed" : file.kind),
        file.from ? "renamed" : file.kind,
      ),
      wasApplied(id, file.id) && h("span", "badge good", "applied"),
    );
  }

  /** @param {Row} row */
  function placeOf({ key }) {
    return {
      view: "files",
      attempt: state.attempts?.find((it) => it.byKey.has(key))?.id,
      file: key,
    };
  }

  /** @param {Row} row */
  function renderRow(row) {
    const path = visibleName(row.path);
    const cut = path.lastIndexOf("/") + 1;
    const overlap = state.identical.has(row.key)
      ? h("span", "badge", "identical")
      : h("span", "badge warning", "overlap");
    const name = h(
      "a",
      { href: link(placeOf(row)), title: path, tabIndex: -1 },
      h("span", "note", path.slice(0, cut)),
      path.slice(cut),
    );
    const cells = (state.attempts ?? []).map((attempt) => cell(attempt, row));
    return h(
      "div",
      row === rows[cursor] ? "row open" : "row",
      h("div", "path", name, row.count > 1 && overlap),
      cells,
    );
  }

  const filter = h("input", {
    type: "search",
    placeholder: "Filter files  /",
    "aria-label": "Filter files",
  });
  const onlyOverlaps = h("input", { type: "checkbox" });
  const totals = h("p", "figures");
  const corner = h(
    "div",
    "path corner",
    totals,
    filter,
    h("label", {}, onlyOverlaps, "Only overlaps"),
  );
  const heads = h("div", "heads");
  const list = virtualList("matrix", renderRow, h("div", "head", corner, heads));
  const nothing = h("div");
  list.element.append(nothing);
  const element = h("div", "fill");
  filter.oninput = onlyOverlaps.onchange = () => {
    list.reveal(0);
    update();
  };

  function update() {
    const attempts = state.attempts ?? [];
    if (
      attempts.length !== made.length ||
      attempts.some((it, position) => it.byKey !== made[position])
    ) {
      made = attempts.map((it) => it.byKey);
      const byKey = /** @type {Map<string, Row>} */ (new Map());
      for (const { key, path } of attempts.flatMap((it) => it.survey?.files ?? [])) {
        byKey.set(key, { key, path, count: (byKey.get(key)?.count ?? 0) + 1 });
      }
      all = [...byKey.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
    }
    const wanted = filter.value.toLowerCase();
    rows = all.filter(
      (row) => row.path.toLowerCase().includes(wanted) && (row.count > 1 || !onlyOverlaps.checked),
    );
    fill(
      totals,
      `${count(all.length, "changed file")}, ${count(all.filter((row) => row.count > 1).length, "overlap")}`,
    );
    keepingFocus(() =>
      fill(
        heads,
        attempts.map((it) =>
          columnHead(
            it,
            rows.flatMap((row) => it.byKey.get(row.key) ?? []),
          ),
        ),
      ),
    );
    const isLoading = attempts.some((it) => !it.survey && !it.error && !it.surveyError);
    const hint = h("p", {}, "Changes appear here as the agents make them.");
    if (rows.length) fill(nothing);
    else if (isLoading) fill(nothing, placeholder("loading", "Loading…"));
    else
      fill(
        nothing,
        all.length
          ? placeholder("empty", "No file matches")
          : placeholder("empty", "No changes yet", hint),
      );
    list.element.style.setProperty("--attempts", String(attempts.length));
    showOnly(element, list.element);
    list.show(rows);
  }

  /** @param {string} key */
  function press(key) {
    if (key === "/") filter.focus();
    else if (key === "o" && rows[cursor]) go(placeOf(rows[cursor]));
    else if (key === "j" || key === "k") {
      cursor = Math.min(rows.length - 1, Math.max(0, cursor + (key === "j" ? 1 : -1)));
      list.reveal(cursor);
      list.show(rows);
    } else return false;
    return true;
  }
  return { element, update, press };
}
