//! The declaration of one command.

use std::pin::Pin;

use super::{
    Arguments, Outcome, Process,
    flags::{self, Order},
    library,
};

/// The entry point of an asynchronous command.
type AsyncFn = for<'a> fn(
    &'a mut Process<'_>,
    &'a Arguments,
) -> Pin<Box<dyn Future<Output = Outcome> + Send + 'a>>;
type BlockingFn = fn(&mut Process<'_>, &Arguments) -> Outcome;
/// Turns a script's arguments into those for bashkit's command, or gives the reason to refuse them.
type Translate = fn(&Command, Vec<String>) -> Result<Vec<String>, String>;

/// Who implements a command, and how it is called.
#[derive(Clone, Copy)]
pub(super) enum Implementation {
    /// Our implementation, for a command that reads stdin or writes as it goes.
    Streaming(AsyncFn),
    /// Our implementation, for a command that needs only the host.
    Blocking(BlockingFn),
    /// bashkit's implementation, which sees files and streams as escaped text.
    Library(Translate),
}

/// When a command is known to read all of its stdin. The syntax check refuses a group in which
/// two such commands share one input.
#[derive(Clone, Copy)]
pub(super) enum Drains {
    /// The command is not known to read all of it.
    Never,
    Always,
    /// When it has no operands, as with `cat`.
    WithoutOperands,
    /// When it has no operands besides its program or pattern, as with `sed`. The flags `-e` and
    /// `-f` count as giving the program.
    WithOnlyProgram,
}

/// A command's name, its supported flags and its implementation.
#[derive(Clone, Copy)]
pub(super) struct Command {
    pub name: &'static str,
    /// The supported flags, in the notation of [`flags`].
    pub flags: &'static str,
    /// The operands, as the help text shows them.
    operands: &'static str,
    pub implementation: Implementation,
    order: Order,
    /// Groups of flags, such as `"-n -c"`, of which only one can be given.
    exclusive: &'static [&'static str],
    /// Rewrites forms that getopt cannot parse, such as `head -5`, before the flags are parsed.
    preprocess: fn(&mut Vec<String>),
    drains: Drains,
    /// The exit status after an error.
    pub failure_status: i32,
}

type StaticStr = &'static str;

impl Command {
    const fn new(
        name: StaticStr,
        flags: StaticStr,
        operands: StaticStr,
        implementation: Implementation,
    ) -> Self {
        Self {
            name,
            flags,
            operands,
            implementation,
            order: Order::Any,
            exclusive: &[],
            preprocess: |_| {},
            drains: Drains::Never,
            failure_status: 1,
        }
    }

    pub const fn streaming(
        name: StaticStr,
        flags: StaticStr,
        operands: StaticStr,
        run: AsyncFn,
    ) -> Self {
        Self::new(name, flags, operands, Implementation::Streaming(run))
    }

    pub const fn blocking(
        name: StaticStr,
        flags: StaticStr,
        operands: StaticStr,
        run: BlockingFn,
    ) -> Self {
        Self::new(name, flags, operands, Implementation::Blocking(run))
    }

    /// Declares a command that bashkit implements. It gets each flag as a word of its own.
    pub const fn library(name: StaticStr, flags: StaticStr, operands: StaticStr) -> Self {
        Self::new(name, flags, operands, Implementation::Library(library::normalize))
    }

    /// Declares a command that bashkit implements, and that must see its input unescaped because it
    /// counts or prints bytes.
    pub const fn library_on_bytes(name: StaticStr, flags: StaticStr, operands: StaticStr) -> Self {
        Self::streaming(name, flags, operands, |p, args| Box::pin(library::on_bytes(p, args)))
    }

    /// Replaces the way in which the arguments are passed on to bashkit's command.
    pub const fn translated_by(self, translate: Translate) -> Self {
        Self { implementation: Implementation::Library(translate), ..self }
    }

    /// Treats all words from the first operand on as operands, as in `xargs grep -l`.
    pub const fn with_flags_first(self) -> Self {
        Self { order: Order::FlagsFirst, ..self }
    }

    /// Passes all words as operands, for a command that parses its own arguments.
    pub const fn with_own_syntax(self) -> Self {
        self.preprocessed_by(|words| words.insert(0, "--".into()))
    }

    /// Sets the groups of flags that exclude each other.
    pub const fn excluding(self, exclusive: &'static [&'static str]) -> Self {
        Self { exclusive, ..self }
    }

    pub const fn preprocessed_by(self, preprocess: fn(&mut Vec<String>)) -> Self {
        Self { preprocess, ..self }
    }

    /// Sets the exit status after an error.
    pub const fn failing_with(self, failure_status: i32) -> Self {
        Self { failure_status, ..self }
    }

    /// Declares when the command reads all of its stdin.
    pub const fn draining_stdin(self, drains: Drains) -> Self {
        Self { drains, ..self }
    }

    /// Returns the same command under another name.
    pub const fn named(self, name: StaticStr) -> Self {
        Self { name, ..self }
    }

    /// Parses the command's arguments. An error is the reason to refuse them.
    pub fn parse(&self, mut words: Vec<String>) -> Result<Arguments, String> {
        (self.preprocess)(&mut words);
        let args = flags::parse(self.flags, self.order, words)?;
        for group in self.exclusive {
            let given = Vec::from_iter(group.split(' ').filter(|flag| args.has(flag)));
            if given.len() > 1 {
                return Err(format!("{} are not supported together", given.join(" and ")));
            }
        }
        Ok(args)
    }

    /// Returns whether the command reads all of its stdin when it is given these arguments.
    pub fn drains_stdin(&self, words: Vec<String>) -> bool {
        let Ok(args) = self.parse(words) else { return false };
        match self.drains {
            Drains::Never => false,
            Drains::Always => true,
            Drains::WithoutOperands => args.operands.is_empty(),
            Drains::WithOnlyProgram => {
                // For `jq`, `-e` is a switch.
                let gives_program = |flag: &flags::Flag| {
                    ["-e", "-f"].contains(&flag.name) && !flag.values.is_empty()
                };
                let has_program = args.flags.iter().any(gives_program);
                args.operands.len() == usize::from(!has_program)
            }
        }
    }

    /// Returns one line with the command's name, the first name of each flag, and its operands.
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
