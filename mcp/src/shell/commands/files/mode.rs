//! Permission bits: `chmod`, and their notations.

use sandfs_core::Kind;

use super::{Arguments, Command, Outcome, Process, join};

pub(super) const CHMOD: Command =
    Command::blocking("chmod", "-R --recursive", "MODE FILE...", chmod).preprocessed_by(|words| {
        // `-w` is a mode and not a flag. `+-w` means the same.
        let removes =
            |word: &str| word.strip_prefix('-').is_some_and(|it| it.starts_with(PERMISSIONS));
        if let Some(mode) = words.iter_mut().find(|word| *word != "-R").filter(|it| removes(it)) {
            mode.insert(0, '+');
        }
    });

/// The bits that new files lack.
pub(in crate::shell::commands) const UMASK: u32 = 0o022;
const PERMISSIONS: [char; 6] = ['r', 'w', 'x', 'X', 's', 't'];
const OPERATORS: [char; 3] = ['+', '-', '='];

/// Formats a file type and a mode as `ls -l` does.
pub(in crate::shell::commands) fn mode_text(kind: Kind, mode: u32) -> String {
    let mut text = String::from(match kind {
        Kind::File => '-',
        Kind::Dir => 'd',
        Kind::Symlink => 'l',
        Kind::Fifo => 'p',
        Kind::Socket => 's',
        Kind::CharDevice => 'c',
        Kind::BlockDevice => 'b',
    });
    for (shift, special_bit, special) in [(6, 0o4000, 's'), (3, 0o2000, 's'), (0, 0o1000, 't')] {
        let bits = mode >> shift;
        text.push(if bits & 4 != 0 { 'r' } else { '-' });
        text.push(if bits & 2 != 0 { 'w' } else { '-' });
        text.push(match (mode & special_bit != 0, bits & 1 != 0) {
            (true, true) => special,
            (true, false) => special.to_ascii_uppercase(),
            (false, true) => 'x',
            (false, false) => '-',
        });
    }
    text
}

/// Applies one clause such as `ug+rw-x`.
fn apply_clause(clause: &str, mut mode: u32, is_dir: bool) -> Option<u32> {
    let (classes, mut actions) = clause.split_at(clause.find(OPERATORS)?);
    let mut affected = 0;
    for class in classes.chars() {
        affected |= [0o4700, 0o2070, 0o1007, 0o7777]["ugoa".find(class)?];
    }
    let settable = if classes.is_empty() { 0o7777 & !UMASK } else { affected };
    let cleared = if classes.is_empty() { 0o7777 } else { affected };
    while let Some((operator, rest)) = actions.split_at_checked(1) {
        let (letters, rest) = rest.split_at(rest.find(OPERATORS).unwrap_or(rest.len()));
        let mut bits = 0;
        for letter in letters.chars() {
            bits |= match letter {
                'X' if !is_dir && mode & 0o111 == 0 => 0,
                'u' | 'g' | 'o' => (mode >> (6 - 3 * "ugo".find(letter)?) & 7) * 0o111,
                _ => [0o444, 0o222, 0o111, 0o111, 0o6000, 0o1000]
                    [PERMISSIONS.iter().position(|it| *it == letter)?],
            };
        }
        bits &= settable;
        mode = match operator {
            "+" => mode | bits,
            "-" => mode & !bits,
            _ => mode & !cleared | bits,
        };
        actions = rest;
    }
    Some(mode)
}

/// Returns the result of applying an octal or symbolic `change` to `mode`.
pub(super) fn changed_mode(change: &str, mode: u32, is_dir: bool) -> Outcome<u32> {
    let changed = if change.starts_with(|first: char| first.is_ascii_digit()) {
        u32::from_str_radix(change, 8).ok().filter(|mode| *mode <= 0o7777)
    } else {
        change.split(',').try_fold(mode, |mode, clause| apply_clause(clause, mode, is_dir))
    };
    changed.ok_or_else(|| format!("invalid mode: '{change}'").into())
}

fn chmod(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let [change, names @ ..] = &args.operands[..] else { return Err("missing operand".into()) };
    changed_mode(change, 0, false)?;
    if names.is_empty() {
        return Err("missing operand".into());
    }
    let mut pending = names.to_vec();
    while let Some(name) = pending.pop() {
        p.for_each([name], |p, name| {
            let attr = p.stat(&name)?;
            let is_dir = attr.kind == Kind::Dir;
            p.set_mode(&name, changed_mode(change, attr.mode, is_dir)?)?;
            if is_dir && args.has("-R") {
                let entries = p.list(&name)?.into_iter().filter(|(_, it)| it.kind != Kind::Symlink);
                pending.extend(entries.map(|(entry, _)| join(&name, &entry)));
            }
            Ok(())
        })?;
    }
    Ok(())
}
