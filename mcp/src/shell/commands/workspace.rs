//! The commands that the host carries out on the workspace as a whole.

use super::{Arguments, Command, Outcome, Process};
use crate::shell::protocol::{PatchRequest, WorkspaceCommand};

pub(super) const COMMANDS: &[Command] = &[
    Command::blocking("status", "", "", |p, args| {
        args.exactly::<0>()?;
        run(p, WorkspaceCommand::Status)
    }),
    Command::blocking("snapshot", "", "[NAME]", |p, args| {
        let [name] = args.at_most()?;
        run(p, WorkspaceCommand::Snapshot { name: name.map(Into::into) })
    }),
    Command::blocking("snapshots", "", "", |p, args| {
        args.exactly::<0>()?;
        run(p, WorkspaceCommand::Snapshots)
    }),
    Command::blocking("restore", "", "NAME", |p, args| {
        let [name] = args.exactly()?;
        run(p, WorkspaceCommand::Restore { name: name.into() })
    }),
    Command::blocking("diff-snap", "", "[FROM [TO]] [-- PATH...]", diff_snap),
    // The patch is always unified, a reversed one is an error, and no question is ever asked.
    Command::streaming(
        "patch",
        "-p --strip N, -i --input FILE, -d --directory DIR, -R --reverse, --dry-run, \
         -s --silent --quiet, -u --unified, -N --forward, -f --force, -t --batch",
        "[FILE [PATCH]]",
        |p, args| Box::pin(patch(p, args)),
    ),
];

fn run(p: &mut Process<'_>, command: WorkspaceCommand) -> Outcome {
    let output = p.host.run(command).map_err(|error| error.to_string())?;
    p.out.extend(output);
    Ok(())
}

fn diff_snap(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let separator = p.words().iter().position(|word| word == "--");
    let (labels, paths) = args.operands.split_at(separator.unwrap_or(args.operands.len()));
    if labels.len() > 2 {
        return Err("it takes up to two snapshots; put -- before the paths".into());
    }
    let from = labels.first().cloned();
    let to = labels.get(1).cloned();
    let paths = paths.iter().map(|name| p.path(name)).collect();
    run(p, WorkspaceCommand::DiffSnap { from, to, paths })
}

async fn patch(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let [target, diff] = args.at_most()?;
    let dir = p.path(args.value("-d").unwrap_or("."));
    let in_dir = |name: &str| {
        if name == "-" || name.starts_with('/') { name.into() } else { format!("{dir}/{name}") }
    };
    let diff = p.read(&in_dir(args.value("-i").or(diff).unwrap_or("-"))).await?;
    let patch = PatchRequest {
        diff: diff.into(),
        target: target.map(in_dir),
        strip: args.number("-p")?,
        reverse: args.has("-R"),
        dry_run: args.has("--dry-run"),
        dir,
    };
    run(p, WorkspaceCommand::Patch(patch))?;
    if args.has("-s") {
        p.out.clear();
    }
    Ok(())
}
