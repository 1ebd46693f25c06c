//! Seeded property tests: a merge has the edits of both sides, or is a conflict.
//!
//! The model gives each row a hidden identity, which the merge does not see.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::merge::merge;

type Row = BTreeMap<String, String>;

#[derive(Clone)]
struct Model {
    columns: Vec<String>,
    rows: Vec<(u32, Row)>,
}

/// How a file is saved.
struct Style {
    delimiter: char,
    line_end: &'static str,
    preamble: String,
    has_last_end: bool,
}

impl Style {
    fn random(random: &mut Rng) -> Self {
        let line_end = ["\n", "\r\n"][random.usize(..2)];
        let preamble = ["", "\u{feff}", "Sales report\n\n"][random.usize(..3)];
        Self {
            delimiter: [',', ';', '\t'][random.usize(..3)],
            line_end,
            preamble: preamble.replace('\n', line_end),
            has_last_end: random.bool(),
        }
    }

    /// Quotes some fields that need no quotes, which a merge must leave as they are.
    fn line<'a>(&self, values: impl Iterator<Item = &'a str>) -> String {
        let field = |value: &str| match value.contains([',', ';', '\t', '"', '\n', '7']) {
            true => format!("\"{}\"", value.replace('"', "\"\"")),
            false => value.into(),
        };
        Vec::from_iter(values.map(field)).join(&self.delimiter.to_string())
    }

    fn save(&self, model: &Model) -> String {
        let cells =
            |row: &Row| self.line(model.columns.iter().map(|it| row.get(it).map_or("", |it| it)));
        let header = self.line(model.columns.iter().map(String::as_str));
        let lines =
            Vec::from_iter([header].into_iter().chain(model.rows.iter().map(|it| cells(&it.1))));
        let end = if self.has_last_end { self.line_end } else { "" };
        format!("{}{}{end}", self.preamble, lines.join(self.line_end))
    }

    /// Reads a file with another library than the merge uses for its records.
    fn load(&self, text: &str) -> (Vec<String>, Vec<Row>) {
        let text = text.strip_prefix(&self.preamble).unwrap();
        let mut reader = ::csv::ReaderBuilder::new()
            .delimiter(self.delimiter as u8)
            .from_reader(text.as_bytes());
        let columns = Vec::from_iter(reader.headers().unwrap().iter().map(String::from));
        let row = |record: ::csv::StringRecord| {
            let cells = columns.iter().cloned().zip(record.iter().map(String::from));
            cells.filter(|cell| !cell.1.is_empty()).collect()
        };
        let rows = reader.records().map(|record| row(record.unwrap())).collect();
        (columns, rows)
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
enum Keys {
    /// The first column identifies each row.
    Ids,
    /// The first column is a running number, which changes when a row above is added or deleted.
    Numbers,
    /// No column identifies a row.
    None,
}

struct Editor {
    random: Rng,
    keys: Keys,
    count: u32,
}

impl Editor {
    fn value(&mut self) -> String {
        self.count += 1;
        let end = ["", "", "", ", x", "; y", " \"z\"", "\nw", " é"][self.random.usize(..8)];
        format!("v{}{end}", self.count)
    }

    fn row(&mut self, columns: &[String], is_original: bool) -> (u32, Row) {
        self.count += 1;
        let id = self.count;
        let mut row = Row::new();
        for column in columns {
            let is_common = self.keys == Keys::None && is_original;
            let value = if is_common { format!("c{}", self.random.u8(..3)) } else { self.value() };
            row.insert(column.clone(), value);
        }
        (id, row)
    }

    fn renumber(&self, model: &mut Model) {
        if self.keys == Keys::Numbers {
            for (number, (_, row)) in model.rows.iter_mut().enumerate() {
                row.insert("key".into(), number.to_string());
            }
        }
    }

    fn edited(&mut self, base: &Model) -> Model {
        let mut model = base.clone();
        for _ in 0..self.random.usize(1..4) {
            let row = self.random.usize(..model.rows.len());
            let column = self.random.usize(1..model.columns.len());
            match self.random.u8(..12) {
                0 | 1 => drop(model.rows.remove(row)),
                2 | 3 => {
                    let new = self.row(&model.columns, false);
                    model.rows.insert(row + self.random.usize(..2), new);
                }
                4 if self.random.bool() => {
                    self.count += 1;
                    model.columns.insert(column, format!("new{}", self.count));
                }
                _ => drop(model.rows[row].1.insert(model.columns[column].clone(), self.value())),
            }
        }
        self.renumber(&mut model);
        model
    }
}

/// Returns the rows that a merge by the hidden identities gives, or `None` for a conflict.
fn expected([base, ours, theirs]: [&Model; 3], keys: Keys) -> Option<BTreeMap<u32, Row>> {
    let rows = [base, ours, theirs].map(|model| {
        let mut rows = BTreeMap::from_iter(model.rows.clone());
        rows.values_mut()
            .for_each(|row| row.retain(|column, _| keys != Keys::Numbers || column != "key"));
        rows
    });
    let mut merged = BTreeMap::new();
    for id in BTreeSet::from_iter(rows.iter().flat_map(BTreeMap::keys)) {
        match rows.each_ref().map(|rows| rows.get(id)) {
            [Some(base), Some(ours), Some(theirs)] => {
                let mut row = ours.clone();
                for (column, value) in
                    theirs.iter().filter(|(column, it)| base.get(*column) != Some(it))
                {
                    if row.insert(column.clone(), value.clone()).as_ref() != base.get(column) {
                        return None;
                    }
                }
                merged.insert(*id, row);
            }
            [Some(base), ours, theirs] if ours.or(theirs).is_some_and(|kept| kept != base) => {
                return None;
            }
            [Some(_), ..] => {}
            [None, ours, theirs] => drop(merged.insert(*id, ours.or(theirs)?.clone())),
        }
    }
    Some(merged)
}

/// Merges random edits, and returns whether the merge and the model each found no conflict.
fn check(seed: u64, keys: Keys) -> (bool, bool) {
    let mut editor = Editor { random: Rng::with_seed(seed), keys, count: 0 };
    let style = Style::random(&mut editor.random);
    let columns = Vec::from(["key", "a", "b", "c"].map(String::from));
    let rows = (0..editor.random.usize(4..10)).map(|_| editor.row(&columns, true)).collect();
    let mut base = Model { columns, rows };
    editor.renumber(&mut base);
    let models = [&base, &editor.edited(&base), &editor.edited(&base)];
    let texts = models.map(|model| style.save(model));
    let wanted = expected(models, keys);
    let Ok(merged) = merge(texts.each_ref().map(|text| text.as_bytes())) else {
        return (false, wanted.is_some());
    };
    let merged = String::from_utf8(merged).unwrap();
    let case = format!("seed {seed}, {keys:?}: {texts:#?} gave {merged:?}");
    let wanted = wanted.unwrap_or_else(|| panic!("the sides conflict in {case}"));
    let (columns, mut rows) = style.load(&merged);

    // Saving the same rows again gives the same bytes, so no quote or line end was changed.
    let again = Model { columns, rows: rows.iter().cloned().map(|row| (0, row)).collect() };
    assert_eq!(style.save(&again), merged, "{case}");
    rows.iter_mut()
        .for_each(|row| row.retain(|column, _| keys != Keys::Numbers || column != "key"));
    let mut sorted = [rows.clone(), wanted.values().cloned().collect()];
    sorted.iter_mut().for_each(|rows| rows.sort());
    assert_eq!(sorted[0], sorted[1], "{case}");
    for model in &models[1..] {
        assert!(model.columns.iter().all(|column| again.columns.contains(column)), "{case}");
        let mut rest = rows.iter();
        let mut own = model.rows.iter().filter_map(|(id, _)| wanted.get(id));
        assert!(own.all(|row| rest.any(|it| it == row)), "a side's order is lost in {case}");
    }
    (true, true)
}

#[test]
fn a_merge_keeps_both_sides_edits_or_conflicts() {
    // The share of the cases without a true conflict that must merge, in percent.
    for (keys, least) in [(Keys::Ids, 90), (Keys::Numbers, 30), (Keys::None, 30)] {
        let outcomes = Vec::from_iter((0..1500).map(|seed| check(seed, keys)));
        let merged = outcomes.iter().filter(|it| it.0).count();
        let possible = outcomes.iter().filter(|it| it.1).count();
        assert!(
            possible < outcomes.len() && merged * 100 >= possible * least,
            "{keys:?}: {merged} of {possible}"
        );
    }
}
