//! `unzip`

use super::{
    Arguments, Command, Failure, Outcome, Process,
    members::{Member, Selection, destination, unpack},
    zip::split_at_exclusions,
};
use crate::{
    report,
    shell::commands::{
        files::{base_name, globs},
        time,
    },
};

pub(super) const UNZIP: Command = Command::blocking(
    "unzip",
    "-l, -Z, -1, -p, -t, -d DIR, -j, -o, -n, -x, -q",
    "ARCHIVE [NAME...] [-x GLOB...]",
    unzip,
)
.excluding(&["-l -Z -p -t -d", "-o -n"])
.failing_with(9);

fn print_listing(p: &mut Process<'_>, members: &[Member], has_frame: bool) -> Outcome {
    if has_frame {
        p.println("  Length      Date    Time    Name\n---------  ---------- -----   ----");
    }
    for member in members {
        let time = time::format(p, member.mtime, "%Y-%m-%d %H:%M")?;
        p.println(&format!("{:9}  {time}   {}", member.content.len(), member.full_name()));
    }
    if has_frame {
        let total: usize = members.iter().map(|member| member.content.len()).sum();
        p.println(&format!("---------{:21}-------", ""));
        p.println(&format!("{total:9}{:21}{}", "", report::count(members.len() as u64, "file")));
    }
    Ok(())
}

fn unzip(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let ([archive, wanted @ ..], patterns) = split_at_exclusions(args) else {
        return Err("name the archive".into());
    };
    if args.has("-Z") != args.has("-1") {
        return Err(Failure::Unsupported("-Z and -1 are supported only together".into()));
    }
    let with_suffix = format!("{archive}.zip");
    let archive = if p.stat(archive).is_err() && p.stat(&with_suffix).is_ok() {
        &with_suffix
    } else {
        archive
    };
    let selection = Selection::new(wanted, globs(patterns)?)?;
    let members = selection.read(archive, &p.read_file(archive)?, true)?;
    let quietness = args.count("-q");
    let action = args.last_of(&["-l", "-Z", "-p", "-t"]);
    if quietness == 0 && !matches!(action, Some("-Z" | "-p")) {
        p.println(&format!("Archive:  {archive}"));
    }
    match action {
        Some("-l") => print_listing(p, &members, quietness < 2)?,
        Some("-Z") => members.iter().for_each(|member| p.println(&member.full_name())),
        Some("-p") => members.iter().for_each(|member| p.out.extend(&member.content)),
        Some(_) if quietness > 1 => {}
        Some(_) => p.println(&format!("No errors detected in compressed data of {archive}.")),
        None => extract(p, args, members, quietness == 0)?,
    }
    Ok(())
}

fn extract(p: &mut Process<'_>, args: &Arguments, members: Vec<Member>, reports: bool) -> Outcome {
    let dir = args.value("-d").unwrap_or(".");
    let mut chosen = Vec::new();
    let mut paths = std::collections::HashSet::new();
    for mut member in members.into_iter().filter(|member| !(args.has("-j") && member.is_dir())) {
        if args.has("-j") {
            member.name = base_name(&member.name).into();
        }
        let Some(path) = destination(dir, &member.name, 0)? else { continue };
        let is_taken = !paths.insert(path.clone()) || p.lstat(&path).is_ok();
        if !is_taken || (args.has("-o") && !member.is_dir()) {
            chosen.push((member, path));
        } else if !args.has("-n") && !member.is_dir() {
            return Err(format!("{path} exists; add -o to replace it, or -n to keep it").into());
        }
    }
    let (members, paths): (Vec<_>, Vec<_>) = chosen.into_iter().unzip();
    unpack(p, dir, &members, 0, 0o777)?;
    if reports {
        for (member, path) in members.iter().zip(&paths) {
            let path = path.trim_start_matches("./");
            let line = if member.is_dir() {
                format!("   creating: {path}/")
            } else {
                format!("  inflating: {path}")
            };
            p.println(&line);
        }
    }
    Ok(())
}
