//! `cmp`

use super::{Arguments, Command, Outcome, Process, lines};

pub(super) const CMP: Command = Command::streaming(
    "cmp",
    "-s --silent --quiet, -l --verbose, -n --bytes N",
    "FILE [FILE]",
    |p, args| Box::pin(cmp(p, args)),
)
.failing_with(2);

async fn cmp(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let [Some(left_name), right_name] = args.at_most()? else {
        return Err("missing operand".into());
    };
    let right_name = right_name.unwrap_or("-");
    if args.has("-s") && args.has("-l") {
        return Err("-l and -s exclude each other".into());
    }
    let limit = args.number("-n")?.unwrap_or(usize::MAX);
    let (mut left, mut right) = match (p.read(left_name).await, p.read(right_name).await) {
        (Err(_), _) | (_, Err(_)) if args.has("-s") => {
            p.status = 2;
            return Ok(());
        }
        (left, right) => (left?, right?),
    };
    left.truncate(limit);
    right.truncate(limit);
    p.status = (left != right).into();
    if args.has("-s") {
        return Ok(());
    }
    let shared = left.len().min(right.len());
    let width = shared.to_string().len();
    for index in (0..shared).filter(|&index| left[index] != right[index]) {
        let byte = index + 1;
        if !args.has("-l") {
            let line = lines(&left[..byte], b'\n').count();
            p.println(&format!("{left_name} {right_name} differ: byte {byte}, line {line}"));
            return Ok(());
        }
        p.println(&format!("{byte:width$} {:3o} {:3o}", left[index], right[index]));
    }
    if left.len() != right.len() {
        let shorter = if left.len() == shared { left_name } else { right_name };
        p.print_to_stderr(format!("cmp: EOF on {shorter} after byte {shared}\n").as_bytes());
    }
    Ok(())
}
