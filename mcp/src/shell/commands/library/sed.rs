//! `sed`, which wraps bashkit's. The script is rewritten where bashkit would read it differently
//! from GNU's `sed`.

use super::{
    Arguments, Command, Content, Drains, Failure, Outcome, Process, delegate, expand_bytes,
    is_stdin,
};
use crate::shell::escape::{Octal, escape};

pub(super) const SED: Command = Command::streaming(
    "sed",
    "-n --quiet --silent, -e --expression SCRIPT, -f --file FILE, -E -r --regexp-extended, \
     -i --in-place [SUFFIX], -s --separate, -z --null-data",
    "SCRIPT [FILE...]",
    |p, args| Box::pin(sed(p, args)),
)
.draining_stdin(Drains::WithOnlyProgram);

async fn sed(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let mut args = args.clone();
    let mut parts = Vec::new();
    for flag in args.flags.extract_if(.., |flag| ["-e", "-f"].contains(&flag.name)) {
        let value = flag.values.concat();
        parts.push(if flag.name == "-f" { escape(&p.read(&value).await?).into() } else { value });
    }
    if parts.is_empty() {
        args.required()?;
        parts.push(args.operands.remove(0));
    }
    let script = expand_bytes(&parts.join("\n"), Octal::AfterO)?;
    let mut rewriter =
        Rewriter { remaining: &script, out: String::new(), is_extended: args.has("-E") };
    rewriter.script()?;
    let words = [vec!["-e".into(), rewriter.out], args.to_words()].concat();
    let stdin = p
        .stdin_if(args.inputs().into_iter().any(is_stdin) || script.contains("/dev/stdin"))
        .await?;
    delegate(p, words, stdin, Content::Escaped).await
}

/// Copies a script, rewriting its regular expressions and texts. It leaves errors for `sed` to
/// report.
struct Rewriter<'a> {
    remaining: &'a str,
    out: String,
    is_extended: bool,
}

impl<'a> Rewriter<'a> {
    fn take(&mut self, len: usize) -> &'a str {
        let (taken, rest) = self.remaining.split_at(len);
        self.remaining = rest;
        taken
    }

    /// Consumes the next character, and also the one after it if it is a backslash.
    fn take_token(&mut self) -> &'a str {
        let count = if self.remaining.starts_with('\\') { 2 } else { 1 };
        self.take(self.remaining.chars().take(count).map(char::len_utf8).sum())
    }

    fn copy_character(&mut self) -> Option<char> {
        let character = self.remaining.chars().next()?;
        self.out.push(character);
        self.take(character.len_utf8());
        Some(character)
    }

    fn copy_until(&mut self, ends: &[char]) {
        let taken = self.take(self.remaining.find(ends).unwrap_or(self.remaining.len()));
        self.out += taken;
    }

    fn script(&mut self) -> Outcome {
        while let Some(command) = self.copy_character() {
            match command {
                '/' => self.regex('/')?,
                '\\' | 's' | 'y' => {
                    let Some(delimiter) = self.copy_character() else { break };
                    if command == 'y' {
                        self.plain(delimiter)
                    } else {
                        self.regex(delimiter)?
                    }
                    if command != '\\' {
                        self.plain(delimiter);
                        self.copy_until(&[';', '\n', '}', 'w']);
                    }
                }
                'a' | 'i' | 'c' => self.text(),
                '#' | 'r' | 'R' | 'w' | 'W' => self.copy_until(&['\n']),
                ':' | 'b' | 't' | 'T' => self.copy_until(&[';', '\n']),
                _ => {}
            }
        }
        Ok(())
    }

    /// Copies a replacement or a list of characters, with its closing delimiter.
    fn plain(&mut self, delimiter: char) {
        while !self.remaining.is_empty() && !self.remaining.starts_with(delimiter) {
            let token = self.take_token();
            self.out += token;
        }
        self.copy_character();
    }

    /// Copies the text of `a`, `i` or `c`, expanding `\n`, `\t` and `\r`. bashkit would only drop
    /// their backslash.
    fn text(&mut self) {
        let start = self.remaining.trim_start_matches([' ', '\t']);
        let start = start.strip_prefix("\\\n").or(start.strip_prefix('\\')).unwrap_or(start);
        let opening = self.take(self.remaining.len() - start.len());
        self.out += opening;
        while !self.remaining.is_empty() && !self.remaining.starts_with('\n') {
            let token = self.take_token();
            self.out += match token {
                "\\n" => "\\\n",
                "\\t" => "\\\t",
                "\\r" => "\r",
                other => other,
            };
        }
    }

    /// Returns the length of the bracket expression that comes next.
    fn bracket_len(&self) -> usize {
        let body = &self.remaining[1..];
        let body = body.strip_prefix('^').unwrap_or(body);
        let mut rest = body.strip_prefix(']').unwrap_or(body);
        while let Some(end) = rest.find(']') {
            let closes_class = rest[..end].contains("[:") && rest[..end].ends_with(':');
            rest = &rest[end + 1..];
            if !closes_class {
                return self.remaining.len() - rest.len();
            }
        }
        1
    }

    /// Copies a regular expression, rewriting it to match as in POSIX. POSIX takes the longest
    /// match, whereas bashkit takes the first alternative that matches, and reads `*?` as lazy.
    fn regex(&mut self, delimiter: char) -> Outcome {
        let [open, bar, close] =
            if self.is_extended { ["(", "|", ")"] } else { ["\\(", "\\|", "\\)"] };
        // The alternatives of each group that is open, and of the whole expression first.
        let mut groups = vec![vec![String::new()]];
        let mut previous = "";
        while !self.remaining.is_empty() && !self.remaining.starts_with(delimiter) {
            let token = if self.remaining.starts_with('[') {
                self.take(self.bracket_len())
            } else {
                self.take_token()
            };
            let is_operator = token.strip_prefix('\\') != Some(delimiter.encode_utf8(&mut [0; 4]));
            let mut text = token.to_owned();
            if token == open && is_operator {
                groups.push(vec![String::new()]);
                text.clear();
            } else if token == close && is_operator && groups.len() > 1 {
                let alternatives = longest_first(groups.pop().unwrap_or_default(), open)?;
                text = format!("{open}{}{close}", alternatives.join(bar));
            }
            let Some(alternatives) = groups.last_mut() else { break };
            if token == bar && is_operator {
                alternatives.push(String::new());
            } else if let Some(current) = alternatives.last_mut() {
                if self.is_extended && token == "?" && ["*", "+", "?"].contains(&previous) {
                    current.pop();
                    text = if previous == "?" { "?" } else { "*" }.into();
                }
                *current += &text;
            }
            previous = token;
        }
        let mut unclosed = Vec::new();
        for alternatives in groups {
            unclosed.push(longest_first(alternatives, open)?.join(bar));
        }
        self.out += &unclosed.join(open);
        self.copy_character();
        Ok(())
    }
}

/// Moves each alternative before those that it starts with, as `json` before `js`.
fn longest_first(alternatives: Vec<String>, group_start: &str) -> Outcome<Vec<String>> {
    let has_groups = alternatives.iter().any(|it| it.contains(group_start));
    let mut ordered = Vec::<String>::new();
    for alternative in alternatives {
        match ordered.iter().position(|earlier| alternative.starts_with(earlier)) {
            // Moving it would renumber the groups.
            Some(index) if has_groups => {
                let reason = format!("put {alternative} before the shorter {}", ordered[index]);
                return Err(Failure::Unsupported(reason));
            }
            Some(index) => ordered.insert(index, alternative),
            None => ordered.push(alternative),
        }
    }
    Ok(ordered)
}
