//! Reads YAML as JSON values, prints such values, and edits a file without touching the rest of it.

use jaq_json::{Map, Val, write::Pp};
use yaml_edit::{Document, Mapping, Sequence, YamlFile, YamlNode};

/// Parses the documents of a file. Aliases and merge keys are expanded, and all keys become
/// strings.
pub(super) fn parse(text: &str) -> Result<Vec<Val>, String> {
    let documents = jaq_fmts::read::yaml::parse_many(text);
    documents.map(|it| it.map(|value| to_json(&value)).map_err(|it| it.to_string())).collect()
}

fn key_text(key: &Val) -> String {
    match key {
        Val::TStr(text) => String::from_utf8_lossy(text).into_owned(),
        other => other.to_string(),
    }
}

fn to_json(value: &Val) -> Val {
    match value {
        Val::Arr(items) => items.iter().map(to_json).collect(),
        Val::Obj(entries) => {
            let mut object = Map::default();
            for (key, value) in entries.iter() {
                let merged = match (key_text(key), to_json(value)) {
                    (key, Val::Arr(objects)) if key == "<<" => objects.to_vec(),
                    (key, value) if key == "<<" => vec![value],
                    (key, value) => {
                        object.insert(key.into(), value);
                        continue;
                    }
                };
                for other in merged {
                    let Val::Obj(other) = other else { continue };
                    for (key, value) in other.iter() {
                        object.entry(key.clone()).or_insert(value.clone());
                    }
                }
            }
            Val::obj(object)
        }
        scalar => scalar.clone(),
    }
}

fn is_block(value: &Val) -> bool {
    match value {
        Val::Arr(items) => !items.is_empty(),
        Val::Obj(entries) => !entries.is_empty(),
        _ => false,
    }
}

/// Formats a value in block style, without a final line feed.
pub(super) fn render(value: &Val, indent: usize) -> String {
    let nested = |value: &Val, width: usize| {
        render(value, indent).replace('\n', &format!("\n{}", " ".repeat(width)))
    };
    let lines: Vec<_> = match value {
        Val::Arr(items) if is_block(value) => {
            items.iter().map(|item| format!("- {}", nested(item, 2))).collect()
        }
        Val::Obj(entries) if is_block(value) => {
            let line = |(key, value): (&Val, &Val)| {
                let gap =
                    if is_block(value) { format!("\n{}", " ".repeat(indent)) } else { " ".into() };
                format!("{}:{gap}{}", render(key, indent), nested(value, indent))
            };
            entries.iter().map(line).collect()
        }
        _ => {
            let mut text = Vec::new();
            let _ = jaq_fmts::write::yaml::write(&mut text, &Pp::default(), 0, value);
            vec![String::from_utf8_lossy(&text).into_owned()]
        }
    };
    lines.join("\n")
}

/// Changes `source` as little as possible to give its documents these values. Returns `None` if
/// that cannot be done, as when a changed value has an anchor.
pub(super) fn edit(source: &str, documents: &[Val]) -> Option<String> {
    let body = source.trim_start_matches('\u{feff}');
    let mark = &source[..source.len() - body.len()];
    let is_crlf = body.matches('\n').count() == body.matches("\r\n").count() && body.contains('\n');
    let body = if is_crlf { body.replace("\r\n", "\n") } else { body.into() };
    let old_documents = parse(&body).ok()?;
    if old_documents == documents {
        return Some(source.into());
    }
    let file: YamlFile = body.parse().ok()?;
    for ((document, old), new) in file.documents().zip(&old_documents).zip(documents) {
        update(root(&document), old, new)?;
    }
    let edited = file.to_string();
    if parse(&edited).ok()? != documents {
        return None;
    }
    Some(mark.to_owned() + &if is_crlf { edited.replace('\n', "\r\n") } else { edited })
}

fn root(document: &Document) -> Option<YamlNode> {
    let mapping = document.as_mapping().map(YamlNode::Mapping);
    let sequence = || document.as_sequence().map(YamlNode::Sequence);
    mapping.or_else(sequence).or_else(|| document.as_scalar().map(YamlNode::Scalar))
}

fn node(value: &Val, is_flow: bool) -> Option<YamlNode> {
    let text = if is_flow && is_block(value) { value.to_string() } else { render(value, 2) };
    root(&text.parse().ok()?)
}

/// Changes a collection in place. `None` means that the caller must replace the node.
fn update(node: Option<YamlNode>, old: &Val, new: &Val) -> Option<()> {
    match (node?, old, new) {
        _ if old == new => Some(()),
        _ if !is_block(old) || !is_block(new) => None,
        (YamlNode::Mapping(node), Val::Obj(old), Val::Obj(new)) => update_mapping(&node, old, new),
        (YamlNode::Sequence(node), Val::Arr(old), Val::Arr(new)) => {
            update_sequence(&node, old, new)
        }
        _ => None,
    }
}

fn update_mapping(mapping: &Mapping, old: &Map, new: &Map) -> Option<()> {
    let key_node = |key: &Val| {
        let text = key_text(key);
        let is_it = |it: &YamlNode| matches!(it, YamlNode::Scalar(it) if it.as_string() == text);
        mapping.keys().find(is_it).or_else(|| node(key, true))
    };
    for (key, value) in new.iter().filter(|(key, value)| old.get(*key) != Some(value)) {
        let name = key_node(key)?;
        if old.get(key).and_then(|old| update(mapping.get(&name), old, value)).is_none() {
            mapping.set(&name, node(value, mapping.is_flow_style())?);
        }
    }
    for key in old.keys().filter(|key| !new.contains_key(*key)) {
        mapping.remove(key_node(key)?);
    }
    Some(())
}

fn update_sequence(sequence: &Sequence, old: &[Val], new: &[Val]) -> Option<()> {
    let is_flow = sequence.is_flow_style();
    if old.len() == new.len() {
        for (index, (old, new)) in old.iter().zip(new).enumerate() {
            if update(sequence.get(index), old, new).is_none() {
                sequence.set(index, node(new, is_flow)?);
            }
        }
        return Some(());
    }
    // Items that stay are not touched, so they keep their comments.
    let mut remaining = old;
    for (index, value) in new.iter().enumerate() {
        match remaining.iter().position(|item| item == value) {
            Some(removed) => {
                (0..removed).for_each(|_| drop(sequence.remove(index)));
                remaining = &remaining[removed + 1..];
            }
            None if remaining.is_empty() => sequence.push(node(value, is_flow)?),
            None => sequence.insert(index, node(value, is_flow)?),
        }
    }
    remaining.iter().for_each(|_| drop(sequence.remove(new.len())));
    Some(())
}
