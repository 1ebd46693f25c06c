//! Compares two documents, section by section.

pub(crate) mod columns;
mod formulas;
mod lines;
mod rows;

use foldhash::HashSet;

use crate::{
    DiffKind, RichDiff, RichOptions, RowCounts, SectionDiff, Status,
    document::{Body, Document, Identity, Section},
    matching::Matching,
    table::{Table, hash_of},
};

/// How many differing parts of an office file a note names.
const NAMED_PARTS: usize = 4;

/// The state of one comparison.
struct Comparison {
    options: RichOptions,
    /// How many more rows and lines may be listed.
    room: usize,
    notes: Vec<String>,
}

impl Comparison {
    /// Returns whether one more row or line may be listed, and counts it.
    fn take_room(&mut self) -> bool {
        let has_room = self.room > 0;
        self.room -= usize::from(has_room);
        has_room
    }

    /// Compares two sections, of which at least one exists. Returns `None` if they are the same.
    fn section(
        &mut self,
        [old, new]: [Option<&Section>; 2],
        has_moved: bool,
    ) -> Option<SectionDiff> {
        let shown = new.or(old)?;
        let is_renamed =
            old.is_some_and(|it| it.identity == Identity::Name && it.name != shown.name);
        let mut diff = SectionDiff {
            name: shown.name.clone(),
            old_name: old
                .filter(|it| (is_renamed || has_moved) && it.name != shown.name)
                .map(|it| it.name.clone()),
            kind: DiffKind::Modified,
            unit: shown.unit.into(),
            counts: RowCounts::default(),
            lines: Vec::new(),
            columns: Vec::new(),
            rows: Vec::new(),
            images: Default::default(),
        };
        let bodies = [old, new].map(|section| section.map(|it| &it.body));
        match shown.body {
            Body::Lines(_) => {
                let lines =
                    bodies.map(|it| if let Some(Body::Lines(it)) = it { &it[..] } else { &[] });
                self.lines(lines, &mut diff);
            }
            Body::Table(_) => {
                let empty = Table::default();
                let tables =
                    bodies.map(|it| if let Some(Body::Table(it)) = it { it } else { &empty });
                self.rows(tables, &mut diff);
            }
        }
        let images = [old, new].map(|section| section.map_or(&[][..], |it| &it.images));
        if self.options.with_images && images[0] != images[1] {
            diff.images = images.map(Vec::from);
        }
        let is_same = diff.counts == RowCounts::default()
            && diff.columns.iter().all(|column| column.kind == DiffKind::Unchanged);
        diff.kind = match (old, new) {
            (None, _) => DiffKind::Added,
            (_, None) => DiffKind::Deleted,
            _ if !is_same || is_renamed => DiffKind::Modified,
            _ if has_moved => DiffKind::Moved,
            _ => return None,
        };
        Some(diff)
    }
}

/// Returns a hash of each line or row.
fn item_hashes(section: &Section) -> Vec<u64> {
    match &section.body {
        Body::Lines(lines) => lines.iter().map(hash_of).collect(),
        Body::Table(table) => {
            let values = |row| Vec::from_iter(table.cells(row).map(|(_, cell)| cell.value));
            (0..table.len()).map(|row| hash_of(values(row))).collect()
        }
    }
}

fn match_sections(old: &[Section], new: &[Section]) -> Matching {
    let mut matching = Matching::new(old.len(), new.len());
    let key = |section: &Section| match &section.identity {
        Identity::Name => Some(hash_of((&section.name, section.unit))),
        Identity::Id(id) => Some(hash_of(id)),
        Identity::Position => None,
    };
    matching.pair_unique([&|it| key(&old[it]), &|it| key(&new[it])]);

    let unmatched_items = |sections: &[Section], partners: &[Option<u32>]| {
        let items = |(section, partner): (_, &Option<u32>)| match partner {
            None => item_hashes(section),
            Some(_) => Vec::new(),
        };
        Vec::from_iter(sections.iter().zip(partners).map(items))
    };
    let items = [unmatched_items(old, &matching.new_of), unmatched_items(new, &matching.old_of)];
    let [old_hashes, new_hashes] = [(old, &items[0]), (new, &items[1])].map(|(sections, items)| {
        Vec::from_iter(sections.iter().zip(items).map(|(it, items)| hash_of((it.unit, items))))
    });
    matching.pair_equal(&old_hashes, &new_hashes);
    matching.pair_in_gaps(|a, b| {
        let known = HashSet::from_iter(&items[0][a]);
        let shared = items[1][b].iter().filter(|item| known.contains(item)).count();
        old[a].unit == new[b].unit && shared * 2 >= items[0][a].len().max(items[1][b].len())
    });
    matching.pair_in_gaps(|a, b| {
        let has_no_key =
            old[a].identity == Identity::Position || new[b].identity == Identity::Position;
        has_no_key && old[a].identity != Identity::Name && new[b].identity != Identity::Name
    });
    matching
}

/// Describes how two documents with the same content are stored differently.
fn parts_note(old: &Document, new: &Document) -> Option<String> {
    let names = std::collections::BTreeSet::from_iter(old.parts.keys().chain(new.parts.keys()));
    let mut names =
        Vec::from_iter(names.into_iter().filter(|it| old.parts.get(*it) != new.parts.get(*it)));
    // The parts with formatting are the likeliest to matter.
    names.sort_by_key(|name| !name.contains("style"));
    let more = if names.len() > NAMED_PARTS { " and others" } else { "" };
    let named = Vec::from_iter(names.iter().take(NAMED_PARTS).map(|name| name.as_str())).join(", ");
    (!names.is_empty()).then(|| {
        format!("what is not compared may have changed, because these parts differ: {named}{more}")
    })
}

/// Compares two documents. A side that does not exist is `None`.
pub(crate) fn compare(documents: [Option<&Document>; 2], options: RichOptions) -> RichDiff {
    let [old, new] = documents.map(|document| document.map_or(&[][..], |it| &it.sections));
    let mut comparison = Comparison { options, room: options.limit, notes: Vec::new() };
    let mut diff = RichDiff::new(Status::Changed);
    for ((a, b), has_moved) in match_sections(old, new).in_order() {
        let sections = [a.map(|it| &old[it]), b.map(|it| &new[it])];
        diff.sections.extend(comparison.section(sections, has_moved));
    }
    diff.notes = comparison.notes;
    diff.notes.extend(documents[1].or(documents[0]).into_iter().flat_map(|it| it.notes.clone()));
    if let [Some(old), Some(new)] = documents {
        for (name, after) in &new.style {
            if let Some((_, before)) = old.style.iter().find(|it| it.0 == *name && it.1 != *after) {
                diff.notes.push(format!("its {name} changed from {before} to {after}"));
            }
        }
        if diff.sections.is_empty() {
            diff.status = Status::SavedAgain;
            diff.notes.extend(parts_note(old, new));
        }
    }
    diff
}
