//! Seeded property tests: a merge of JSON or of a notebook has the edits of both sides, or is a
//! conflict exactly where they disagree.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::Json;
use crate::{format::Format, kinds::notebook::Notebook};

struct Editor {
    random: Rng,
    count: u32,
}

impl Editor {
    fn word(&mut self) -> String {
        self.count += 1;
        format!("w{} {}", self.count, ["", "\"é\"", "//", "}, "][self.random.usize(..4)])
    }

    fn value(&mut self, depth: u32) -> Value {
        match self.random.u8(..if depth > 0 { 6 } else { 3 }) {
            0 => self.word().into(),
            1 => json!([self.word(), null]),
            2 => self.random.u64(..).into(),
            _ => self.object(depth - 1),
        }
    }

    fn object(&mut self, depth: u32) -> Value {
        (0..self.random.usize(2..5)).map(|_| (self.word(), self.value(depth))).collect()
    }

    fn edit(&mut self, object: &mut Map<String, Value>) {
        let position = self.random.usize(..object.len());
        let key = object.keys().nth(position).unwrap().clone();
        let has_others = object.len() > 1;
        match (self.random.u8(..6), &mut object[&key]) {
            (0..3, Value::Object(inner)) => self.edit(inner),
            (3, _) => drop(object.shift_insert(
                position + self.random.usize(..2),
                self.word(),
                self.value(1),
            )),
            (4, _) if has_others => drop(object.shift_remove(&key)),
            _ => object[&key] = self.word().into(),
        }
    }

    fn cell(&mut self) -> Value {
        json!({ "cell_type": "code", "id": self.word(), "outputs": [], "source": [self.word()] })
    }

    fn edit_cells(&mut self, cells: &mut Vec<Value>) {
        let position = self.random.usize(..cells.len());
        match self.random.u8(..5) {
            0 => drop(cells.remove(position)),
            1 => cells.insert(position + self.random.usize(..2), self.cell()),
            2 => cells[position]["outputs"] = json!([{ "name": "stdout", "text": [self.word()] }]),
            _ => cells[position]["source"] = json!([self.word()]),
        }
    }
}

/// Merges parsed values by key. The outer `None` is a conflict, and the inner one a deletion.
fn expected(values: [Option<&Value>; 3]) -> Option<Option<Value>> {
    let [base, ours, theirs] = values;
    if ours == base || theirs == base || ours == theirs {
        return Some(if ours == base { theirs } else { ours }.cloned());
    }
    let objects = [base?.as_object()?, ours?.as_object()?, theirs?.as_object()?];
    let mut merged = Map::new();
    for key in objects.iter().flat_map(|object| object.keys()) {
        merged.extend(expected(objects.map(|object| object.get(key)))?.map(|it| (key.clone(), it)));
    }
    Some(Some(merged.into()))
}

fn save(value: &Value, style: u64) -> String {
    match style % 3 {
        0 => value.to_string(),
        1 => format!("{value:#}\n"),
        _ => format!("\u{feff}{value:#}").replace('\n', "\r\n").replace("  ", "\t"),
    }
}

/// Merges the saved values, and compares the result with the model's. `by_key` turns a file's value
/// into one whose lists that are merged are objects. Returns whether there was no conflict.
fn check(format: &dyn Format, values: [&Value; 3], seed: u64, by_key: fn(&Value) -> Value) -> bool {
    let texts = values.map(|value| save(value, seed));
    let merged = format.merge(texts.each_ref().map(|text| text.as_bytes()));
    let merged = merged.ok().map(|bytes| String::from_utf8(bytes).unwrap());
    let parsed =
        merged.as_ref().map(|it| serde_json::from_str(it.trim_start_matches('\u{feff}')).unwrap());
    let wanted = expected(values.map(by_key).each_ref().map(Some)).flatten();
    assert_eq!(parsed.as_ref().map(by_key), wanted, "seed {seed}: {texts:#?}");
    // Saving the same value again gives the same bytes, so no layout was changed.
    assert_eq!(parsed.map(|value| save(&value, seed)), merged, "seed {seed}: {texts:#?}");
    merged.is_some()
}

fn assert_both_outcomes(outcomes: impl Iterator<Item = bool>) {
    let (merged, conflicting): (Vec<_>, Vec<_>) = outcomes.partition(|it| *it);
    assert!(merged.len() > 100 && conflicting.len() > 100);
}

#[test]
fn json_keeps_both_sides_edits_or_conflicts() {
    assert_both_outcomes((0..1000).map(|seed| {
        let mut editor = Editor { random: Rng::with_seed(seed), count: 0 };
        let base = editor.object(2);
        let [ours, theirs] = [(); 2].map(|()| {
            let mut value = base.clone();
            (0..2).for_each(|_| editor.edit(value.as_object_mut().unwrap()));
            value
        });
        check(&Json, [&base, &ours, &theirs], seed, Value::clone)
    }));
}

#[test]
fn a_notebook_keeps_both_sides_edits_or_conflicts() {
    fn by_id(notebook: &Value) -> Value {
        let cells = notebook["cells"].as_array().unwrap().iter();
        cells.map(|cell| (cell["id"].as_str().unwrap(), cell.clone())).collect()
    }
    assert_both_outcomes((0..1000).map(|seed| {
        let mut editor = Editor { random: Rng::with_seed(seed), count: 0 };
        let base = Vec::from_iter((0..6).map(|_| editor.cell()));
        let [ours, theirs] = [(); 2].map(|()| {
            let mut cells = base.clone();
            (0..2).for_each(|_| editor.edit_cells(&mut cells));
            cells
        });
        let [base, ours, theirs] =
            [base, ours, theirs].map(|it| json!({ "cells": it, "nbformat": 4 }));
        check(&Notebook, [&base, &ours, &theirs], seed, by_id)
    }));
}

#[test]
fn comments_and_the_spelling_of_numbers_stay() {
    let base = "// top\n{\n  \"a\": 1.0, // one\n  \"b\": 2 // two\n}\n";
    let ours = "// top\n{\n  \"a\": 1.50, // one\n  \"b\": 2 // two\n}\n";
    let theirs = "// top\n{\n  \"a\": 1.0, // one\n  \"b\": 2, // two\n  /* new */ \"c\": 1e3\n}\n";
    let merged = Json.merge([base, ours, theirs].map(str::as_bytes)).unwrap();
    assert_eq!(String::from_utf8(merged).unwrap(), theirs.replace("1.0", "1.50"));
    let commented = base.replace("// two", "// keep this");
    let deleted = "// top\n{\n  \"a\": 1.0 // one\n}\n";
    assert!(Json.merge([base, &commented, deleted].map(str::as_bytes)).is_err());
}
