//! The declaration of one command.

use std::pin::Pin;

use super::{
    Arguments, Outcome, Process,
    flags::{self, Order},
    library,
};

type AsyncFn = for<'a> fn(
    &'a mut Process<'_>,
    &'a Arguments,
) -> Pin<Box<dyn Future<Output = Outcome> + Send + 'a>>;
type BlockingFn = fn(&mut Process<'_>, &Arguments) -> Outcome;
/// Turns a script's arguments into those for bashkit's command, or gives the reason to refuse them.
type Translate = fn(&Command, Vec<String>) -> Result<Vec<String>, String>;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Ours, for a command that reads stdin or writes as it goes.
    Streaming(AsyncFn),
    /// Ours, for a command that needs only the host.
    Blocking(BlockingFn),
    /// bashkit's, which sees files and streams as escaped text.
    Library(Translate),
}

#[derive(Clone, Copy)]
pub(super) struct Command {
    pub name: &'static str,
    /// In the notation of [`flags`].
    pub flags: &'static str,
    /// For the help text.
    operands: &'static str,
    pub kind: Kind,
    order: Order,
    /// Groups of flags, such as `"-n -c"`, of which only one can be given.
    exclusive: &'static [&'static str],
    /// Rewrites traditional forms, such as `head -5`, before the flags are parsed.
    modernize: fn(&mut Vec<String>),
    /// The exit status after an error.
    pub failure_status: i32,
}

type Text = &'static str;

impl Command {
    const fn new(name: Text, flags: Text, operands: Text, kind: Kind) -> Self {
        Self {
            name,
            flags,
            operands,
            kind,
            order: Order::Any,
            exclusive: &[],
            modernize: |_| {},
            failure_status: 1,
        }
    }

    pub const fn streaming(name: Text, flags: Text, operands: Text, run: AsyncFn) -> Self {
        Self::new(name, flags, operands, Kind::Streaming(run))
    }

    pub const fn blocking(name: Text, flags: Text, operands: Text, run: BlockingFn) -> Self {
        Self::new(name, flags, operands, Kind::Blocking(run))
    }

    /// bashkit's command, which gets each flag as a word of its own.
    pub const fn library(name: Text, flags: Text, operands: Text) -> Self {
        Self::new(name, flags, operands, Kind::Library(library::normalize))
    }

    /// bashkit's command, for one that counts or prints bytes and so must see them unescaped.
    pub const fn library_on_bytes(name: Text, flags: Text, operands: Text) -> Self {
        Self::streaming(name, flags, operands, |p, args| Box::pin(library::on_bytes(p, args)))
    }

    /// Replaces the way in which the arguments are passed on to bashkit's command.
    pub const fn translated_by(self, translate: Translate) -> Self {
        Self { kind: Kind::Library(translate), ..self }
    }

    /// Makes all words from the first operand on operands, as in `xargs grep -l`.
    pub const fn with_flags_first(self) -> Self {
        Self { order: Order::FlagsFirst, ..self }
    }

    /// For a command that parses its own arguments, and gets them all as operands.
    pub const fn with_own_syntax(self) -> Self {
        self.modernized_by(|words| words.insert(0, "--".into()))
    }

    pub const fn excluding(self, exclusive: &'static [&'static str]) -> Self {
        Self { exclusive, ..self }
    }

    pub const fn modernized_by(self, modernize: fn(&mut Vec<String>)) -> Self {
        Self { modernize, ..self }
    }

    pub const fn failing_with(self, failure_status: i32) -> Self {
        Self { failure_status, ..self }
    }

    /// The same command under another name.
    pub const fn named(self, name: Text) -> Self {
        Self { name, ..self }
    }

    /// An error is the reason to refuse the arguments.
    pub fn parse(&self, mut words: Vec<String>) -> Result<Arguments, String> {
        (self.modernize)(&mut words);
        let args = flags::parse(self.flags, self.order, words)?;
        for group in self.exclusive {
            let given = Vec::from_iter(group.split(' ').filter(|flag| args.has(flag)));
            if given.len() > 1 {
                return Err(format!("{} are not supported together", given.join(" and ")));
            }
        }
        Ok(args)
    }

    /// The command with one name for each of its flags, on one line.
    pub fn summary(&self) -> String {
        let words = [self.name, &flags::summary(self.flags), self.operands];
        Vec::from_iter(words.into_iter().filter(|word| !word.is_empty())).join(" ")
    }

    pub fn usage(&self) -> String {
        let mut text = format!("Usage: {} [FLAG...] {}\n", self.name, self.operands);
        for flag in self.flags.split_terminator(", ") {
            text += &format!("  {flag}\n");
        }
        text
    }
}
