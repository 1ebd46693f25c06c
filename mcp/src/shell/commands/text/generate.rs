//! `seq` and `yes`, whose output can be of any length.

use super::{Arguments, Command, Outcome, Process};
use crate::shell::{commands::library, escape::unescape, worker::Content};

pub(super) const COMMANDS: &[Command] = &[
    Command::streaming(
        "seq",
        "-s --separator TEXT, -w --equal-width, -f --format FORMAT",
        "[FIRST [STEP]] LAST",
        |p, args| Box::pin(seq(p, args)),
    )
    .with_flags_first()
    .preprocessed_by(end_flags_at_negative_number),
    Command::streaming("yes", "", "[WORD...]", |p, args| Box::pin(yes(p, args))),
];

/// The number of bytes after which output is flushed, so that the reader of a pipe can run.
const BATCH: usize = 16 << 10;

fn end_flags_at_negative_number(words: &mut Vec<String>) {
    let mut index = 0;
    while let Some(word) = words.get(index).filter(|word| word.starts_with('-') && *word != "--") {
        if word.parse::<f64>().is_ok() {
            return words.insert(index, "--".into());
        }
        index += if word == "-s" || word == "-f" { 2 } else { 1 };
    }
}

async fn seq(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let numbers = match args.at_most()? {
        [Some(last), None, None] => ["1", "1", last],
        [Some(first), Some(last), None] => [first, "1", last],
        [Some(first), Some(step), Some(last)] => [first, step, last],
        _ => return Err("missing operand".into()),
    };
    let [Ok(first), Ok(step), Ok(last)] = numbers.map(str::parse::<i128>) else {
        return formatted_seq(p, args).await;
    };
    if args.has("-f") {
        return formatted_seq(p, args).await;
    } else if step == 0 {
        return Err("invalid Zero increment value: '0'".into());
    }
    let width = if args.has("-w") { numbers[0].len().max(numbers[2].len()) } else { 0 };
    let is_in_range = |number: &i128| if step > 0 { *number <= last } else { *number >= last };
    let separator = args.value("-s").unwrap_or("\n");
    let all = std::iter::successors(Some(first), |number| number.checked_add(step));
    for number in all.take_while(is_in_range) {
        if number != first {
            p.print(separator);
        }
        p.out.extend(format!("{number:0width$}").bytes());
        if p.out.len() > BATCH {
            p.flush().await?;
        }
    }
    if is_in_range(&first) {
        p.out.push(b'\n');
    }
    Ok(())
}

/// Delegates to bashkit's `seq`, which has fractions and formats, but only for up to 100,000
/// values.
async fn formatted_seq(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    library::delegate(p, args.to_words(), Vec::new(), Content::Raw).await
}

async fn yes(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let line = if args.operands.is_empty() { "y".into() } else { args.operands.join(" ") } + "\n";
    let batch = unescape(&line).repeat(BATCH.div_ceil(line.len()));
    loop {
        p.out.extend_from_slice(&batch);
        p.flush().await?;
    }
}
