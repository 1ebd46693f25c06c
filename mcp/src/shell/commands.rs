//! The commands that know of the workspace, and a `patch` that keeps bytes as the tool does.

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use bashkit::{
    BashBuilder, Builtin, BuiltinContext, ExecResult,
    clap::{self, Parser},
};
use sandfs_core::{ChangeQuery, DiffOptions, Result, Scope, TextStyle, Workspace, WorkspacePath};

use super::{files::parse, stage::Stage};
use crate::{
    answer::invalid,
    report,
    text::{PatchOptions, apply_patch},
    tools::history::with_snapshots,
};

#[derive(Parser)]
#[command(multicall = true)]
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

struct Command(&'static str, Arc<Stage>);

pub(super) fn add(builder: BashBuilder, stage: &Arc<Stage>) -> BashBuilder {
    let names = ["status", "snapshot", "snapshots", "restore", "diff-snap", "patch"];
    names
        .into_iter()
        .fold(builder, |it, name| it.builtin(name, Box::new(Command(name, stage.clone()))))
}

#[async_trait]
impl Builtin for Command {
    async fn execute(&self, cx: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        let words = [self.0].into_iter().chain(cx.args.iter().map(String::as_str));
        Ok(match Line::try_parse_from(words) {
            Err(help) if !help.use_stderr() => ExecResult::ok(help.to_string()),
            Err(usage) => ExecResult::err(usage.to_string(), 2),
            Ok(line) => match self.run(line, &cx).await {
                Ok(output) => ExecResult::ok_bytes(output),
                Err(error) => ExecResult::err(format!("{}: {error}\n", self.0), 1),
            },
        })
    }
}

fn lines(lines: impl IntoIterator<Item = String>) -> Vec<u8> {
    lines.into_iter().flat_map(|line| (line + "\n").into_bytes()).collect()
}

impl Command {
    async fn path(&self, dir: &Path, word: &str) -> Result<WorkspacePath> {
        let path = parse(&dir.join(word))?;
        Ok(self.1.places.behind(&self.1.real, &path).await.unwrap_or(path))
    }

    async fn at(&self, label: Option<String>) -> Result<Option<Workspace>> {
        let (real, Some(label)) = (&self.1.real, label) else { return Ok(None) };
        real.at(&label).await.map(Some).map_err(|error| with_snapshots(real, &label, error))
    }

    async fn run(&self, line: Line, cx: &BuiltinContext<'_>) -> Result<Vec<u8>> {
        let (stage, real) = (&self.1, &self.1.real);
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
        })
    }

    async fn patch(&self, args: Patch, cx: &BuiltinContext<'_>) -> Result<Vec<u8>> {
        let (stage, dir) = (&self.1, cx.cwd.join(args.directory.as_deref().unwrap_or(".")));
        let bytes = match args.input.or(args.patch_file).filter(|name| name != "-") {
            Some(name) => cx
                .fs
                .read_file(&dir.join(&name))
                .await
                .map_err(|e| invalid(format!("{name}: {e}")))?,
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
        }
        let verb = if args.dry_run { "checking" } else { "patching" };
        let changes = patched.changes.iter().filter(|_| !args.silent);
        Ok(lines(changes.map(|it| format!("{verb} file {}", places.show(&it.path)))))
    }
}
