//! One file's part of a patch, in the form that `git apply` takes.

use std::io::Write;

use bytes::Bytes;
use imara_diff::{Algorithm, Diff, Hunk, InternedInput};

use super::binary::{blob_id, literal};
use crate::{WorkspacePath, file_format::has_byte_lines, quote};

/// A file or a symlink on one side.
pub(super) struct Blob {
    pub path: WorkspacePath,
    /// As git writes it, which keeps no permission but the owner's to execute.
    pub mode: &'static str,
    pub size: u64,
    /// `None` if it was not read: it is large, or no longer to be had.
    pub bytes: Option<Bytes>,
}

#[derive(Default)]
pub(super) struct Patch {
    pub text: Vec<u8>,
    pub added: u64,
    pub removed: u64,
    pub is_binary: bool,
}

fn name(prefix: &str, path: &WorkspacePath) -> String {
    quote(&[prefix.as_bytes(), path.relative()].concat()).into_owned()
}

impl Patch {
    /// Appends the change from `old` to `new`, which are of one kind. `is_same` says that their
    /// content is, so that it need not have been read.
    pub fn add(
        &mut self,
        old: Option<&Blob>,
        new: Option<&Blob>,
        is_same: bool,
        binary: bool,
        context: u32,
    ) {
        let (Some(from), Some(to)) = (old.or(new), new.or(old)) else { return };
        let mut head = match (old, new) {
            (None, _) => format!("new file mode {}\n", to.mode),
            (_, None) => format!("deleted file mode {}\n", from.mode),
            _ if from.mode != to.mode => format!("old mode {}\nnew mode {}\n", from.mode, to.mode),
            _ => String::new(),
        };
        if from.path != to.path {
            head += if is_same { "similarity index 100%\n" } else { "" };
            head += &format!(
                "rename from {}\nrename to {}\n",
                name("", &from.path),
                name("", &to.path)
            );
        }
        if is_same && head.is_empty() {
            return;
        }
        let (a, b) = (name("a/", &from.path), name("b/", &to.path));
        let _ = write!(self.text, "diff --git {a} {b}\n{head}");
        if is_same {
            return;
        }
        let labels =
            [(old, a), (new, b)].map(|(side, name)| side.map_or("/dev/null".into(), |_| name));
        let contents =
            [old, new].map(|side| side.map_or(Some(&[][..]), |blob| blob.bytes.as_deref()));
        if let [Some(before), Some(after)] = contents
            && has_byte_lines(before)
            && has_byte_lines(after)
        {
            return self.hunks(&labels, before, after, context);
        }
        self.is_binary = true;
        if let ([Some(before), Some(after)], true) = (contents, binary) {
            let ids = [old.map(|_| before), new.map(|_| after)].map(blob_id);
            let _ = writeln!(self.text, "index {}..{}\nGIT binary patch", ids[0], ids[1]);
            [after, before].into_iter().for_each(|content| literal(&mut self.text, content));
        } else {
            // With an index line and this wording `git apply` refuses, where it would else skip it.
            self.text.extend_from_slice(b"index 0000000..0000000\n");
            let [a, b] = labels;
            let [before, after] = [old, new].map(|side| side.map_or(0, |blob| blob.size));
            let _ = writeln!(
                self.text,
                "Binary files {a} ({before} bytes) and {b} ({after} bytes) differ"
            );
        }
    }

    fn hunks(&mut self, labels: &[String; 2], before: &[u8], after: &[u8], context: u32) {
        let input = InternedInput::new(before, after);
        let mut diff = Diff::compute(Algorithm::Myers, &input);
        diff.postprocess_lines(&input);
        self.added += u64::from(diff.count_additions());
        self.removed += u64::from(diff.count_removals());
        let hunks: Vec<Hunk> = diff.hunks().collect();
        for (mark, label) in ["---", "+++"].into_iter().zip(labels).filter(|_| !hunks.is_empty()) {
            // The tab tells patch(1) where a name with a space ends.
            let _ = writeln!(
                self.text,
                "{mark} {label}{}",
                if label.contains(' ') { "\t" } else { "" }
            );
        }
        let lines = |out: &mut Vec<u8>, mark: u8, range: std::ops::Range<u32>| {
            let side = if mark == b'+' { &input.after } else { &input.before };
            for &token in &side[range.start as usize..range.end as usize] {
                let line: &[u8] = input.interner[token];
                out.push(mark);
                out.extend_from_slice(line);
                if !line.ends_with(b"\n") {
                    out.extend_from_slice(b"\n\\ No newline at end of file\n");
                }
            }
        };
        let range = |start: u32, end: u32| match end - start {
            0 => format!("{start},0"),
            1 => format!("{}", start + 1),
            len => format!("{},{len}", start + 1),
        };
        for group in
            hunks.chunk_by(|a, b| b.before.start - a.before.end <= context.saturating_mul(2))
        {
            let (first, last) = (&group[0], &group[group.len() - 1]);
            let lead = context.min(first.before.start);
            let tail = context.min(input.before.len() as u32 - last.before.end);
            let old = range(first.before.start - lead, last.before.end + tail);
            let new = range(first.after.start - lead, last.after.end + tail);
            let _ = writeln!(self.text, "@@ -{old} +{new} @@");
            let mut next = first.before.start - lead;
            for hunk in group {
                lines(&mut self.text, b' ', next..hunk.before.start);
                lines(&mut self.text, b'-', hunk.before.clone());
                lines(&mut self.text, b'+', hunk.after.clone());
                next = hunk.before.end;
            }
            lines(&mut self.text, b' ', next..next + tail);
        }
    }
}
