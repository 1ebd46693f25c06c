//! Merges three versions of a notebook by cell, and a cell that both sides edited by its lines.

use foldhash::HashSet;
use sandfs_core::merge_text;

use super::{ADDRESS, text};
use crate::{
    Problem,
    format::Outcome,
    kinds::json::{
        merge::{Merger, Rules},
        syntax::Node,
    },
    merge::{
        changed_side,
        order::{deletes_duplicate, merge_order, numbered},
    },
    table::hash_of,
};

pub(super) struct NotebookRules;

fn uncertain(why: &str) -> Problem {
    Problem::conflict(format!("its cells cannot be matched for certain, because {why}"))
}

/// Matches cells by their ids. In a notebook without ids, a cell is identified by its source.
fn merge_cells(merger: &mut Merger<'_>, nodes: [Node<'_>; 3]) -> Outcome<String> {
    let containers = nodes.map(Node::container);
    let cells = |side: usize| containers[side].entries.iter().map(|entry| entry.node);
    let has_ids = (0..3).all(|side| {
        let mut seen = HashSet::default();
        cells(side)
            .all(|cell| cell.get("id").and_then(Node::as_str).is_some_and(|id| seen.insert(id)))
    });
    let key = |cell: Node<'_>| match has_ids {
        true => hash_of(text(cell.get("id"))),
        false => hash_of([cell.get("cell_type"), cell.get("source")].map(text)),
    };
    let keys = [0, 1, 2].map(|side| numbered(&Vec::from_iter(cells(side).map(key))));
    let items = merge_order(keys.each_ref().map(Vec::as_slice));
    let items = items
        .ok_or_else(|| Problem::conflict("the two sides put the cells in different orders"))?;
    if deletes_duplicate(&items, &keys[0]) {
        return Err(uncertain(
            "they have no ids, and one of several equal cells was changed or deleted",
        ));
    }
    // A script that writes a notebook anew gives every cell a new id.
    let added = HashSet::from_iter(items.iter().filter(|it| it.is_added_by_one()).map(|it| it.gap));
    let keeps_ids = has_ids && items.iter().any(|item| !item.at.contains(&None));
    if !keeps_ids && items.iter().any(|item| item.is_deleted_by_both() && added.contains(&item.gap))
    {
        return Err(uncertain("both sides replaced or deleted the same cell"));
    }
    merger.join(&containers, &items, ['[', ']'])
}

fn merge_source(merger: &Merger<'_>, nodes: [Node<'_>; 3]) -> Outcome<String> {
    // Without a last line end, adding a line would change the one before it.
    let [base, ours, theirs] = nodes.map(|node| text(Some(node)) + "\n");
    let merged =
        merge_text(base.as_bytes(), ours.as_bytes(), theirs.as_bytes()).and_then(Result::ok);
    let merged = merged.ok_or_else(|| merger.conflict("both sides changed the same lines of"))?;
    let merged = String::from_utf8_lossy(&merged);
    let merged = merged.strip_suffix('\n').unwrap_or(&merged);
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let Some(model) = nodes[1..]
        .iter()
        .filter(|it| it.is_array())
        .map(|it| it.container())
        .find(|it| !it.entries.is_empty())
    else {
        return Ok(quoted(merged));
    };
    // A line keeps the escapes that it was written with.
    let written = nodes
        .iter()
        .flat_map(|node| node.children())
        .filter_map(|(_, it)| Some((it.as_str()?, it.text())));
    let written = foldhash::HashMap::from_iter(written);
    let line = |(position, line): (usize, &str)| {
        let before = model.entries[position.min(model.entries.len() - 1)].trivia[0];
        format!("{before}{}", written.get(line).map_or_else(|| quoted(line), |it| it.to_string()))
    };
    let lines = Vec::from_iter(merged.split_inclusive('\n').enumerate().map(line));
    Ok(format!("[{}{}]", lines.join(","), model.closing))
}

/// Takes the outputs of the one side whose results differ. Running a cell again changes counts and
/// addresses even where the results are the same.
fn merge_outputs(merger: &Merger<'_>, nodes: [Node<'_>; 3]) -> Outcome<String> {
    fn add_results(node: Node<'_>, results: &mut String) {
        match node.as_str() {
            Some(text) => results.push_str(&ADDRESS.replace_all(text, ">")),
            None if !node.is_object() && !node.is_array() => results.push_str(node.text()),
            None => {
                for (key, child) in
                    node.children().into_iter().filter(|it| it.0 != "execution_count")
                {
                    results.push_str(key);
                    add_results(child, results);
                }
            }
        }
    }
    let results = nodes.map(|node| {
        let mut results = String::new();
        add_results(node, &mut results);
        results
    });
    match changed_side(results.each_ref()) {
        Some(kept) => Ok(nodes[if *kept == results[1] { 1 } else { 2 }].text().into()),
        None => Err(merger.conflict("the two sides got different")),
    }
}

impl Rules for NotebookRules {
    fn is_volatile(&self, key: &str) -> bool {
        matches!(key, "execution_count" | "execution" | "ExecuteTime" | "language_info")
    }

    fn merge(&self, merger: &mut Merger<'_>, nodes: [Node<'_>; 3]) -> Option<Outcome<String>> {
        Some(match Vec::from_iter(merger.path.iter().map(String::as_str))[..] {
            ["cells"] if nodes.iter().all(|node| node.is_array()) => merge_cells(merger, nodes),
            ["cells", _, "source"] => merge_source(merger, nodes),
            ["cells", _, "outputs"] => merge_outputs(merger, nodes),
            _ => return None,
        })
    }

    fn place(&self, path: &[String]) -> String {
        match path {
            [cells, number] if cells == "cells" => format!("cell {number}"),
            [cells, number, rest @ ..] if cells == "cells" => {
                format!("{} in cell {number}", rest.join("."))
            }
            _ => format!("\"{}\"", path.join(".")),
        }
    }
}
