// Shows the changed rows of a sheet, a CSV file, a database or an archive as a table.

import { button, h, visible, visibleName } from "./dom.js";

/** @import {Cell, Row, Section} from "./api.js" */
/** @import {Commenting} from "./comments.js" */

const SIGNS = /** @type {Record<string, string>} */ ({ added: "+", deleted: "−", moved: "↕" });

/**
 * @param {string | null} value
 * @param {string | null} formula
 */
function content(value, formula) {
  if (!formula) return [visible(value ?? "")];
  return [h("code", {}, visible(formula)), value && h("span", "result", visible(value))];
}

/**
 * @param {Row} row
 * @param {Cell | undefined} cell
 * @param {string} columnKind
 */
function cellElement(row, cell, columnKind) {
  if (!cell) return h("td", columnKind);
  const before = content(cell.old, cell.old_formula);
  const after = content(cell.new, cell.new_formula);
  const isEdited = cell.changed && row.kind === "modified";
  const props = { className: isEdited ? "edited" : "", title: cell.address ?? undefined };
  if (!isEdited) return h("td", props, row.new === null ? before : after);
  const had = (cell.old ?? cell.old_formula) !== null;
  const has = (cell.new ?? cell.new_formula) !== null;
  return h("td", props, had && h("del", {}, before), has && h("ins", {}, after));
}

/**
 * @param {Section} section
 * @param {{limit: number, showMore: () => void, commenting?: Commenting}} options
 */
export function renderTable(section, { limit, showMore, commenting }) {
  const { columns } = section;
  const colSpan = columns.length + 1;
  const heads = columns.map(({ name, letters, kind }) =>
    h(
      "th",
      {
        className: kind,
        scope: "col",
        title: kind === "unchanged" ? undefined : `This column was ${kind}`,
      },
      letters && letters !== name && h("span", "letters", letters),
      visibleName(name),
    ),
  );

  /** @param {Row} row */
  function comment(row) {
    /** @param {Cell} cell */
    const describe = (cell) => {
      const value =
        row.new === null ? (cell.old_formula ?? cell.old) : (cell.new_formula ?? cell.new);
      const was =
        cell.changed && row.kind === "modified"
          ? ` (was ${cell.old_formula ?? cell.old ?? "empty"})`
          : "";
      return `${[cell.address, columns[cell.column].name].filter(Boolean).join(" ")}: ${value ?? ""}${was}`;
    };
    const place = [section.name, `${row.new === null ? "deleted " : ""}row ${row.new ?? row.old}`];
    commenting?.open({
      anchor: anchorOf(row),
      place: place.filter(Boolean).join(", "),
      quote: row.cells.map(describe).join("\n"),
    });
  }

  /** @param {Row} row */
  const anchorOf = (row) =>
    `${section.name}|row ${row.new === null ? `old ${row.old}` : `new ${row.new}`}`;
  // A wide table gets fewer rows, so that the number of cells stays about the same.
  const maxRows = Math.max(20, Math.floor((10 * limit) / colSpan));
  const rows = [];
  const last = { old: 0, new: 0 };
  for (const row of section.rows.slice(0, maxRows)) {
    const isNext = row.old === last.old + 1 || row.new === last.new + 1;
    if (!isNext && rows.length) rows.push(h("tr", "gap", h("td", { colSpan }, "⋯")));
    last.old = row.old ?? last.old;
    last.new = row.new ?? last.new;
    const number = `${SIGNS[row.kind] ?? ""} ${row.new ?? row.old}`.trim();
    const label = {
      tabIndex: -1,
      "aria-label": `Comment on row ${row.new ?? row.old}`,
      title: "Comment",
    };
    const cells = new Map(row.cells.map((cell) => [cell.column, cell]));
    const element = h(
      "tr",
      {
        className: row.kind === "unchanged" ? "unchanged" : `${row.kind} change`,
        title: row.kind === "moved" ? `It was row ${row.old}` : undefined,
      },
      h(
        "th",
        { className: "number", scope: "row" },
        commenting ? button(number, () => comment(row), label) : number,
      ),
      columns.map((column, position) => cellElement(row, cells.get(position), column.kind)),
    );
    element.addEventListener("comment", () => comment(row));
    const thread = commenting?.thread(anchorOf(row));
    rows.push(element, thread && h("tr", "thread", h("td", { colSpan }, thread)));
  }
  const isCut = section.rows.length > maxRows;
  const more = isCut && h("tr", "gap", h("td", { colSpan }, button("Show more", showMore)));
  const table = h(
    "table",
    "grid",
    h("thead", {}, h("tr", {}, h("td", "number"), heads)),
    h("tbody", {}, rows, more),
  );
  return h("div", "scroller", table);
}
