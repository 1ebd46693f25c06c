//! Merges three versions of a JSON file by key. The result is built from the text of the inputs.

use foldhash::HashSet;

use super::syntax::{Container, Entry, File, Node};
use crate::{
    Problem,
    format::Outcome,
    merge::{
        changed_side,
        order::{Item, merge_order},
    },
};

/// What a format that is built on JSON adds to the merge. A path is a list of keys, in which an
/// element of an array is its number from 1.
pub(in crate::kinds) trait Rules {
    /// Returns whether the members with this key are rewritten by a program, and so are no edits.
    fn is_volatile(&self, _key: &str) -> bool {
        false
    }

    /// Merges the values at the merger's path that both sides changed, if the format knows how.
    fn merge(&self, _merger: &mut Merger<'_>, _nodes: [Node<'_>; 3]) -> Option<Outcome<String>> {
        None
    }

    /// Names the place at a path for people.
    fn place(&self, path: &[String]) -> String {
        if path.is_empty() { "the top value".into() } else { format!("\"{}\"", path.join(".")) }
    }
}

/// The state of one merge.
pub(in crate::kinds) struct Merger<'a> {
    rules: &'a dyn Rules,
    /// The path of the values that are being merged.
    pub path: Vec<String>,
}

impl Merger<'_> {
    pub fn conflict(&self, what: &str) -> Problem {
        Problem::conflict(format!("{what} {}", self.rules.place(&self.path)))
    }

    fn is_same(&self, a: Node<'_>, b: Node<'_>) -> bool {
        a.equals(b, &|key| self.rules.is_volatile(key))
    }

    /// Merges the text between values. Only a comment in it can conflict.
    fn trivia<'t>(&self, texts: [Option<&'t str>; 3]) -> Outcome<&'t str> {
        let [base, ours, theirs] = texts;
        let (Some(ours), Some(theirs)) = (ours, theirs) else {
            return Ok(ours.or(theirs).unwrap_or(""));
        };
        let base = base.unwrap_or("");
        if let Some(text) = changed_side([base, ours, theirs]) {
            return Ok(text);
        }
        let comments = |text: &'t str| {
            if text.contains("//") || text.contains("/*") { text.trim() } else { "" }
        };
        match changed_side([base, ours, theirs].map(comments)) {
            Some(kept) => Ok(if kept == comments(ours) { ours } else { theirs }),
            None => Err(self.conflict("both sides changed a comment at")),
        }
    }

    /// Merges the values that both sides have at the present path.
    fn value(
        &mut self,
        base: Option<Node<'_>>,
        ours: Node<'_>,
        theirs: Node<'_>,
    ) -> Outcome<String> {
        if let Some(text) =
            changed_side([base, Some(ours), Some(theirs)].map(|it| it.map(Node::text)))
        {
            return Ok(text.unwrap_or_default().into());
        }
        let is_volatile = self.path.last().is_some_and(|key| self.rules.is_volatile(key));
        if is_volatile
            || self.is_same(ours, theirs)
            || base.is_some_and(|base| self.is_same(base, theirs))
        {
            return Ok(ours.text().into());
        }
        let Some(base) = base else {
            return Err(self.conflict("the two sides added different values at"));
        };
        if self.is_same(base, ours) {
            return Ok(theirs.text().into());
        }
        let nodes = [base, ours, theirs];
        match self.rules.merge(self, nodes) {
            Some(outcome) => outcome,
            None if nodes.iter().all(|node| node.is_object()) => self.object(nodes),
            None => Err(self.conflict("both sides changed")),
        }
    }

    fn object(&mut self, nodes: [Node<'_>; 3]) -> Outcome<String> {
        let containers = nodes.map(Node::container);
        let keys =
            containers.each_ref().map(|it| Vec::from_iter(it.entries.iter().map(|it| it.key)));
        if keys.iter().any(|keys| HashSet::from_iter(keys).len() < keys.len()) {
            return Err(self.conflict("a key occurs twice in"));
        }
        let items = merge_order(keys.each_ref().map(Vec::as_slice));
        let items = items
            .ok_or_else(|| self.conflict("the two sides put the keys in different orders in"))?;
        self.join(&containers, &items, ['{', '}'])
    }

    /// Fails if one side deleted an entry that the other changed.
    fn check_deletion(&self, [base, ours, theirs]: [Option<&Entry<'_>>; 3]) -> Outcome<()> {
        let Some((base, kept)) = base.zip(ours.or(theirs)) else { return Ok(()) };
        let comments = |entry: &Entry<'_>| entry.trivia.map(|text| text.trim().to_owned());
        let is_same = self.is_same(base.node, kept.node)
            && (!kept.node.has_comments() || comments(base) == comments(kept));
        if is_same || self.rules.is_volatile(base.key) {
            return Ok(());
        }
        Err(self.conflict("one side changed, and the other deleted"))
    }

    /// Merges the entries of three objects or arrays, which `items` has matched and ordered.
    pub fn join(
        &mut self,
        containers: &[Container<'_>; 3],
        items: &[Item],
        [open, close]: [char; 2],
    ) -> Outcome<String> {
        let count = items.iter().filter(|item| !item.is_deleted()).count();
        let has_trailing_comma =
            changed_side(containers.each_ref().map(|it| it.has_trailing_comma));
        let mut text = String::from(open);
        // A comment that runs to the end of its line would swallow what follows on that line.
        let mut is_in_comment = false;
        let begin = |text: &mut String, before: &str, is_in_comment: bool| {
            if is_in_comment && !before.starts_with(['\r', '\n']) {
                text.push('\n');
            }
            text.push_str(before);
        };
        for (position, item) in items.iter().enumerate() {
            let entries =
                [0, 1, 2].map(|side| item.at[side].map(|at| &containers[side].entries[at]));
            let Some((at, first)) = (0..3).find_map(|side| item.at[side].zip(entries[side])) else {
                continue;
            };
            self.path.push(if open == '{' { first.key.into() } else { (at + 1).to_string() });
            if item.is_deleted() {
                self.check_deletion(entries)?;
            } else {
                let trivia =
                    |part: usize| self.trivia(entries.map(|it| it.map(|it| it.trivia[part])));
                let [before, key, gap, comment] = [trivia(0)?, trivia(1)?, trivia(2)?, trivia(3)?];
                let value = match entries.map(|entry| entry.map(|it| it.node)) {
                    [base, Some(ours), Some(theirs)] => self.value(base, ours, theirs)?,
                    _ => first.node.text().into(),
                };
                let has_comma = position + 1 < count || has_trailing_comma == Some(true);
                begin(&mut text, before, is_in_comment);
                text.extend([key, &value, gap, if has_comma { "," } else { "" }, comment]);
                is_in_comment = comment.trim_start().starts_with("//");
            }
            self.path.pop();
        }
        let closing = self.trivia(containers.each_ref().map(|it| Some(it.closing)))?;
        if count > 0 || !closing.trim().is_empty() {
            begin(&mut text, closing, is_in_comment);
        }
        text.push(close);
        Ok(text)
    }
}

pub(in crate::kinds) fn merge_file(versions: [&[u8]; 3], rules: &dyn Rules) -> Outcome<Vec<u8>> {
    let files = [File::parse(versions[0])?, File::parse(versions[1])?, File::parse(versions[2])?];
    let mut merger = Merger { rules, path: Vec::new() };
    let [base, ours, theirs] = files.each_ref().map(File::root);
    let value = merger.value(Some(base), ours, theirs)?;
    let margin = |end: usize| merger.trivia(files.each_ref().map(|file| Some(file.margins()[end])));
    let mark = changed_side(files.each_ref().map(|file| file.mark)).unwrap_or_default();
    let merged = [mark, margin(0)?, &value, margin(1)?].concat().into_bytes();
    File::parse(&merged)
        .map_err(|_| Problem::conflict("the merged text would not be valid JSON"))?;
    Ok(merged)
}
