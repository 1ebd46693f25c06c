//! The commands that know of the workspace, and those that take the place of the library's, which
//! would lose bytes or links.

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use bashkit::{
    BashBuilder, Builtin, BuiltinContext, ExecResult,
    clap::{self, Parser},
};
use sandfs_core::{ChangeQuery, DiffOptions, Result, Scope, TextStyle, Workspace, WorkspacePath};

use super::{
    archives::{Tar, Unzip, Zip},
    files::Files,
    names::{failed, parse},
};
use crate::{
    answer::invalid,
    report,
    text::{PatchOptions, apply_patch},
    tools::history::with_snapshots,
};

#[derive(Parser)]
#[command(
    multicall = true,
    override_usage = "COMMAND [ARG...]",
    after_help = "\
Beside these there are bash's own commands and the usual ones for files and text. \"compgen -b\" lists
them all, and most take --help. No program of this machine can be started."
)]
enum Line {
    /// List the changed paths, and the policy
    Status,
    /// Keep the present state of all files
    Snapshot { name: Option<String> },
    /// List the named snapshots
    Snapshots,
    /// Put all files back as they were at a snapshot
    Restore { name: String },
    /// Show as a patch what changed since a snapshot, or between two [default: since the start]
    DiffSnap {
        from: Option<String>,
        to: Option<String>,
        #[arg(last = true)]
        paths: Vec<String>,
    },
    /// Apply a unified diff, all or none
    Patch(Patch),
    /// Make a hard link, or a symlink
    Ln(Ln),
    /// Make, list or unpack a tar archive, plain or with gzip
    Tar(Tar),
    /// Make or add to a zip archive
    Zip(Zip),
    /// List or unpack a zip archive
    Unzip(Unzip),
}

#[derive(clap::Args)]
struct Patch {
    /// Take N leading directories from each name [default: git's a/ and b/]
    #[arg(short = 'p', long, value_name = "N")]
    strip: Option<usize>,
    /// Read the diff from here, and not from stdin
    #[arg(short, long)]
    input: Option<String>,
    /// Start names at this folder
    #[arg(short, long)]
    directory: Option<String>,
    #[arg(short = 'R', long)]
    reverse: bool,
    #[arg(long)]
    dry_run: bool,
    #[arg(short, long, alias = "quiet")]
    silent: bool,
    #[arg(short = 'u', short_aliases = ['N', 'f', 't'], aliases = ["forward", "force", "batch"], long, hide = true, action = clap::ArgAction::Count)]
    unified: u8,
    /// The one file to patch
    file: Option<String>,
    #[arg(conflicts_with = "input")]
    patch_file: Option<String>,
}

#[derive(clap::Args)]
struct Ln {
    #[arg(short, long)]
    symbolic: bool,
    /// Replace what is there
    #[arg(short, long)]
    force: bool,
    /// Take a symlink to a folder for a file
    #[arg(short, long)]
    no_dereference: bool,
    /// The targets, and then the new name or a folder
    #[arg(required = true)]
    names: Vec<String>,
}

struct Command(String, Arc<Files>);

pub(super) fn add(builder: BashBuilder, files: &Arc<Files>) -> BashBuilder {
    let all = <Line as clap::CommandFactory>::command();
    let names = all.get_subcommands().map(|it| it.get_name()).chain(["help"]);
    names.fold(builder, |it, name| it.builtin(name, Box::new(Command(name.into(), files.clone()))))
}

#[async_trait]
impl Builtin for Command {
    async fn execute(&self, cx: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        let mut words = [std::slice::from_ref(&self.0), cx.args].concat();
        if let Some(first) = words.get_mut(1).filter(|_| self.0 == "tar") {
            *first = Tar::modernised(first);
        }
        Ok(match Line::try_parse_from(words) {
            Err(help) if !help.use_stderr() => ExecResult::ok(help.to_string()),
            Err(usage) => ExecResult::err(usage.to_string(), 2),
            Ok(line) => match self.run(line, &cx).await {
                Ok(output) => ExecResult::ok_bytes(output),
                Err(error) if error.kind() == sandfs_core::ErrorKind::TooLarge => {
                    ExecResult::err(format!("{}: {}\n", self.0, self.1.stage.spoil(error)), 1)
                }
                Err(error) => ExecResult::err(format!("{}: {error}\n", self.0), 1),
            },
        })
    }
}

pub(super) fn lines(lines: impl IntoIterator<Item = String>) -> Vec<u8> {
    lines.into_iter().flat_map(|line| (line + "\n").into_bytes()).collect()
}

impl Command {
    async fn path(&self, dir: &Path, word: &str) -> Result<WorkspacePath> {
        let path = parse(&dir.join(word))?;
        Ok(self.1.stage.places.behind(&self.1.stage.real, &path).await.unwrap_or(path))
    }

    async fn at(&self, label: Option<String>) -> Result<Option<Workspace>> {
        let (real, Some(label)) = (&self.1.stage.real, label) else { return Ok(None) };
        real.at(&label).await.map(Some).map_err(|error| with_snapshots(real, &label, error))
    }

    async fn run(&self, line: Line, cx: &BuiltinContext<'_>) -> Result<Vec<u8>> {
        let (stage, real) = (&self.1.stage, &self.1.stage.real);
        let mut query = ChangeQuery { scope: Scope::Reviewable, ..ChangeQuery::default() };
        Ok(match line {
            Line::Status => {
                let (found, mut policy) =
                    (stage.view().await?.changes(&query).await?, real.policy().globs());
                // Its globs would name what it hides.
                policy.hide.clear();
                let changes = found.changes.iter();
                let changes = changes
                    .map(|it| format!("{} {}", it.kind.letter(), stage.places.show(&it.path)));
                let ignored = report::count(found.ignored, "ignored file");
                let ignored = (found.ignored > 0).then(|| format!("# left out {ignored}"));
                lines(
                    changes
                        .chain(ignored)
                        .chain((!policy.is_empty()).then(|| format!("# policy: {policy}"))),
                )
            }
            Line::Snapshot { name } => {
                lines([stage.for_real(real.snapshot(name.as_deref())).await?.label()])
            }
            Line::Snapshots => lines(real.snapshots()?.into_iter().filter_map(|it| it.name)),
            Line::Restore { name } => {
                self.at(Some(name.clone())).await?;
                let kept = stage.for_real(real.restore(&name)).await?.kept;
                lines(kept.iter().map(|path| format!("a policy kept {}", stage.places.show(path))))
            }
            Line::DiffSnap { from, to, paths } => {
                for word in paths {
                    query.paths.push(self.path(cx.cwd, &word).await?);
                }
                query.since = self.at(from).await?;
                let later = self.at(to).await?.unwrap_or(stage.view().await?);
                later.diff(&query, DiffOptions::default()).await?.patch()
            }
            Line::Patch(patch) => self.patch(patch, cx).await?,
            Line::Ln(ln) => self.link(ln, cx).await.map(|()| Vec::new())?,
            Line::Tar(tar) => tar.run(cx).await?,
            Line::Zip(zip) => zip.run(cx).await?,
            Line::Unzip(unzip) => unzip.run(cx).await?,
        })
    }

    async fn link(&self, mut args: Ln, cx: &BuiltinContext<'_>) -> Result<()> {
        let last = if args.names.len() > 1 { args.names.pop() } else { None }.unwrap_or(".".into());
        let (fs, end) = (&*cx.fs, cx.cwd.join(&last));
        let found = if args.no_dereference { fs.lstat(&end).await } else { fs.stat(&end).await };
        let is_dir = found.is_ok_and(|it| it.file_type.is_dir());
        if args.names.len() > 1 && !is_dir {
            return Err(invalid(format!("{last} is not a folder")));
        }
        for target in args.names.iter().map(Path::new) {
            let new =
                target.file_name().filter(|_| is_dir).map_or(end.clone(), |name| end.join(name));
            let (existing, name) = (cx.cwd.join(target), new.to_string_lossy().into_owned());
            if !args.symbolic {
                fs.lstat(&existing).await.map_err(failed(&target.to_string_lossy()))?;
            }
            let is_taken = fs.lstat(&new).await.is_ok_and(|it| !it.file_type.is_dir());
            if args.force && is_taken && parse(&existing)? != parse(&new)? {
                fs.remove(&new, false).await.map_err(failed(&name))?;
            }
            let made = if args.symbolic {
                fs.symlink(target, &new).await
            } else {
                self.1.hard_link(&existing, &new).await
            };
            made.map_err(failed(&name))?;
        }
        Ok(())
    }

    async fn patch(&self, args: Patch, cx: &BuiltinContext<'_>) -> Result<Vec<u8>> {
        let (stage, dir) = (&self.1.stage, cx.cwd.join(args.directory.as_deref().unwrap_or(".")));
        let bytes = match args.input.or(args.patch_file).filter(|name| name != "-") {
            Some(name) => cx.fs.read_file(&dir.join(&name)).await.map_err(failed(&name))?,
            None => cx.stdin.map(|stdin| stdin.as_bytes().to_vec()).unwrap_or_default(),
        };
        let target = match &args.file {
            Some(file) => Some(self.path(&dir, file).await?),
            None => None,
        };
        let (places, dir) = (&stage.places, self.path(&dir, ".").await?);
        let options =
            PatchOptions { places, dir, strip: args.strip, target, reverse: args.reverse };
        let scene = stage.view().await?.rehearse().await?;
        let patched = apply_patch(&scene, &TextStyle::default().decode(&bytes), &options).await?;
        if !args.dry_run {
            stage.perform(scene.into_changes()).await?;
            patched.changes.iter().for_each(|change| stage.trust(&change.path));
        }
        let verb = if args.dry_run { "checking" } else { "patching" };
        let changes = patched.changes.iter().filter(|_| !args.silent);
        Ok(lines(changes.map(|it| format!("{verb} file {}", places.show(&it.path)))))
    }
}
