//! Two sides work at random on a few colliding names. No line that one of them wrote is lost,
//! unless a side that had it in front of it took it out.
//!
//! Every line is written once, so a line stands for an edit. `SANDFS_MODEL_SEEDS` runs more seeds.

use std::collections::BTreeSet;

use fastrand::Rng;
use sandfs_core::{Progress, Resolution, Scope};

use crate::*;

const NAMES: [&str; 9] = ["a", "b", "d", "d/a", "d/b", "d/e", "d/e/a", "f", "f/a"];

type Lines = BTreeSet<String>;

fn lines_of(tree: &Tree) -> Lines {
    tree.values()
        .flat_map(|text| text.split_whitespace())
        .filter(|word| word.starts_with('#'))
        .map(String::from)
        .collect()
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SANDFS_MODEL_SEEDS")
        .map_or(if cfg!(windows) { 6 } else { 60 }, |count| count.parse().unwrap())
}

#[derive(Clone, Copy)]
enum Side<'a> {
    Host(&'a Folder),
    Workspace(&'a Workspace),
}

impl Side<'_> {
    async fn read(self, name: &str) -> Option<String> {
        match self {
            Self::Host(host) => fs::read_to_string(host.at(name)).ok(),
            Self::Workspace(ws) => String::from_utf8(ws.read(name).await.ok()?.into()).ok(),
        }
    }

    /// Returns the lines at and under a name, or `None` if some cannot be read.
    async fn read_all(self, name: &str) -> Option<Lines> {
        let mut found = Tree::new();
        let mut ahead = vec![name.to_owned()];
        while let Some(name) = ahead.pop() {
            let inside: Option<Vec<String>> = match self {
                Self::Host(host) => fs::read_dir(host.at(&name)).ok().map(|all| {
                    all.map(|it| it.unwrap().file_name().into_string().unwrap()).collect()
                }),
                Self::Workspace(ws) => ws
                    .list(&name)
                    .await
                    .ok()
                    .map(|all| all.iter().map(|it| it.name.to_string()).collect()),
            };
            match inside {
                Some(names) => ahead.extend(names.iter().map(|it| format!("{name}/{it}"))),
                None => drop(found.insert(name.clone(), self.read(&name).await?)),
            }
        }
        Some(lines_of(&found))
    }

    async fn is_free(self, name: &str) -> bool {
        match self {
            Self::Host(host) => !host.at(name).exists(),
            Self::Workspace(ws) => matches!(ws.exists(name).await, Ok(false)),
        }
    }

    async fn write(self, name: &str, text: &str) -> bool {
        match self {
            Self::Host(host) => fs::create_dir_all(host.at(name).parent().unwrap())
                .and_then(|()| fs::write(host.at(name), text))
                .is_ok(),
            Self::Workspace(ws) => ws.write(name, text).await.is_ok(),
        }
    }

    async fn rename(self, from: &str, to: &str) -> bool {
        match self {
            Self::Host(host) => fs::rename(host.at(from), host.at(to)).is_ok(),
            Self::Workspace(ws) => ws.rename(from, to).await.is_ok(),
        }
    }

    async fn remove(self, name: &str) -> bool {
        match self {
            Self::Host(host) => fs::remove_file(host.at(name))
                .or_else(|_| fs::remove_dir_all(host.at(name)))
                .is_ok(),
            Self::Workspace(ws) => ws.remove(name, true).await.is_ok(),
        }
    }
}

struct Model {
    random: Rng,
    count: usize,
    /// The lines that were written and not knowingly taken out, and those that were replaced.
    alive: Lines,
    replaced: Lines,
    /// A file as an agent read it, to be written later.
    buffer: Option<(&'static str, String)>,
}

impl Model {
    fn new(seed: u64) -> Self {
        println!("seed {seed}");
        Self {
            random: Rng::with_seed(seed),
            count: 0,
            alive: Lines::new(),
            replaced: Lines::new(),
            buffer: None,
        }
    }

    fn line(&mut self) -> String {
        self.count += 1;
        format!("#{}", self.count)
    }

    async fn scene(&mut self) -> Scene {
        let scene = Scene::new(&[]).await;
        for name in ["a", "b", "d/a", "d/b", "d/e/a"] {
            scene.host.write(name, (0..12).map(|_| self.line() + "\n").collect::<String>());
        }
        self.alive = lines_of(&scene.host.tree());
        scene
    }

    /// Replaces or adds one line of `text`, and saves that in place or by rename.
    async fn edit(&mut self, side: Side<'_>, name: &str, text: &str) {
        let mut all: Vec<_> = text.lines().map(String::from).collect();
        let new = self.line();
        let at = self.random.usize(..=all.len());
        let end = all.len().min(at + self.random.usize(..2));
        let old: Vec<_> = all.splice(at..end, [new.clone()]).collect();
        let text = all.join("\n") + "\n";
        let is_saved = match self.random.bool() || side.is_free(name).await {
            true => side.write(name, &text).await,
            false => {
                side.write("tmp", &text).await
                    && (side.rename("tmp", name).await || !side.remove("tmp").await)
            }
        };
        if is_saved {
            self.alive.insert(new);
            self.alive.retain(|line| !old.contains(line));
            self.replaced.extend(old);
        }
    }

    async fn work(&mut self, side: Side<'_>) {
        let [name, other] = [(); 2].map(|()| NAMES[self.random.usize(..NAMES.len())]);
        let choice = self.random.u8(..12);
        println!(
            "{} does {choice} to {name}, {other}",
            if matches!(side, Side::Host(_)) { "host" } else { "workspace" }
        );
        match (choice, side) {
            (0..6, _) if side.is_free(name).await => self.edit(side, name, "").await,
            (0..6, _) => {
                if let Some(text) = side.read(name).await {
                    self.edit(side, name, &text).await;
                }
            }
            (6, _) => {
                if let Some(seen) = side.read_all(name).await
                    && side.remove(name).await
                {
                    self.alive.retain(|line| !seen.contains(line));
                }
            }
            (7 | 8, _) if side.is_free(other).await => drop(side.rename(name, other).await),
            (9, _) if cfg!(windows) => {}
            (9, Side::Host(host)) if host.at(name).is_file() => host.chmod(name, 0o755),
            (9, Side::Workspace(ws)) if side.read(name).await.is_some() => {
                chmod(ws, name, 0o755).await
            }
            _ => {}
        }
    }

    fn assert_kept(&self, tree: &Tree) {
        let lost: Vec<_> = self.alive.difference(&lines_of(tree)).cloned().collect();
        assert!(lost.is_empty(), "{lost:?} are lost from {tree:#?}");
    }
}

/// Plays one agent's turn. Between reading a file and writing it, only the user and a watcher act.
async fn agent(model: &mut Model, scene: &Scene) {
    let side = Side::Workspace(&scene.ws);
    match (model.buffer.take(), model.random.u8(..10)) {
        (Some((name, text)), _) => model.edit(side, name, &text).await,
        (None, 0 | 1) => {
            let name = NAMES[model.random.usize(..NAMES.len())];
            println!("workspace reads {name}");
            model.buffer = side.read(name).await.map(|text| (name, text));
        }
        (None, 2) => println!("refresh: {}", refresh(&scene.ws).await),
        (None, 3) => attempt(model, scene).await,
        (None, 4) => {
            let paths = vec![path(NAMES[model.random.usize(..NAMES.len())])];
            let applied =
                scene.ws.apply(&ApplyOptions { paths: paths.clone(), ..Default::default() }).await;
            println!(
                "apply {paths:?}: {:?}",
                applied.map(|it| (listed(&it.changes.changes), clashes(&it.conflicts)))
            );
        }
        _ => model.work(side).await,
    }
}

/// Works in a fork, with the user working too. The fork is merged back unless that has a conflict.
async fn attempt(model: &mut Model, scene: &Scene) {
    let fork = scene.ws.fork().await.unwrap();
    let before = model.alive.clone();
    println!("fork");
    model.work(Side::Workspace(&fork)).await;
    model.work(Side::Workspace(&fork)).await;
    let tried: Lines = model.alive.difference(&before).cloned().collect();
    model.work(Side::Host(&scene.host)).await;
    let steps = scene.ws.snapshots().unwrap().last().map(|it| it.number);
    let merged = scene.ws.merge(&fork, Scope::Everything).await;
    println!(
        "merge: {:?}",
        merged.as_ref().map(|it| (listed(&it.changes.changes), clashes(&it.conflicts)))
    );
    if !merged.is_ok_and(|it| it.conflicts.is_empty()) {
        if scene.ws.snapshots().unwrap().last().map(|it| it.number) != steps {
            scene.ws.undo(1).await.unwrap();
        }
        model.alive.retain(|line| !tried.contains(line));
    }
    scene.store.delete(fork.id()).unwrap();
}

/// Applies, after giving up each file that the workspace only moved and the user then deleted.
async fn apply_what_is_left(scene: &Scene) -> Applied {
    loop {
        let stamps = scene.host.stamps();
        let error = match scene.ws.apply(&ApplyOptions::default()).await {
            Ok(applied) => return applied,
            Err(error) => error,
        };
        let lost = error.path().unwrap_or_else(|| panic!("{error}"));
        assert!(scene.ws.read(lost).await.is_err() && scene.host.stamps() == stamps, "{error}");
        scene.ws.remove(lost, false).await.unwrap();
    }
}

#[tokio::test]
async fn apply_keeps_both_sides_or_reports_a_conflict_and_touches_nothing() {
    let mut landed = 0;
    let mut refused = 0;
    for seed in seeds() {
        let mut model = Model::new(seed);
        let mut scene = model.scene().await;
        for _ in 0..6 {
            for _ in 0..model.random.usize(2..12) {
                match model.random.u8(..20) {
                    0..7 => model.work(Side::Host(&scene.host)).await,
                    7 => scene.restart().await,
                    8 => println!(
                        "watch: {}",
                        listed(
                            &scene
                                .ws
                                .refresh(&RefreshOptions { unattended: true, ..Default::default() })
                                .await
                                .unwrap()
                                .changes
                        )
                    ),
                    _ => agent(&mut model, &scene).await,
                }
            }
            model.buffer = None;
            let stamps = scene.host.stamps();
            let before = scene.host.tree();
            let mut applied = apply_what_is_left(&scene).await;
            println!("apply: {} {}", listed(&applied.changes.changes), clashes(&applied.conflicts));
            if applied.conflicts.is_empty() {
                landed += 1;
                model.assert_kept(&scene.host.tree());
            }
            for round in 0.. {
                let Some(conflict) = applied.conflicts.first() else { break };
                assert!(round < 20 && scene.host.stamps() == stamps);
                refused += 1;
                let how = if model.random.bool() { Resolution::Ours } else { Resolution::Theirs };
                println!("resolve {} {how:?}", conflict.path);
                scene.ws.resolve(std::slice::from_ref(&conflict.path), how).await.unwrap();
                applied = apply_what_is_left(&scene).await;
                println!(
                    "apply: {} {}",
                    listed(&applied.changes.changes),
                    clashes(&applied.conflicts)
                );
            }
            assert_eq!(changes(&scene.ws).await, "");
            let after = scene.host.tree();
            if after != before && model.random.u8(..4) == 0 {
                println!("undo, and apply again");
                scene.ws.undo_apply(false, &Progress::default()).await.unwrap();
                assert_eq!(scene.host.tree(), before);
                assert_eq!(
                    (clashes(&apply(&scene.ws).await.conflicts), scene.host.tree()),
                    ("".into(), after.clone())
                );
            }
            if model.random.bool() {
                println!("refresh: {}", refresh(&scene.ws).await);
                assert_eq!(
                    (view(&scene.ws).await, changes(&scene.ws).await),
                    (after.clone(), "".into())
                );
            }
            model.alive = lines_of(&after);
        }
    }
    assert!(
        landed > 2 * seeds().end && refused > seeds().end / 2,
        "{landed} landed, {refused} were refused"
    );
}

#[tokio::test]
async fn merge_keeps_both_sides_or_saves_a_conflict() {
    let mut clean = 0;
    for seed in seeds() {
        let mut model = Model::new(seed);
        let scene = model.scene().await;
        let forks = [scene.ws.fork().await.unwrap(), scene.ws.fork().await.unwrap()];
        for _ in 0..5 {
            for _ in 0..model.random.usize(2..8) {
                let side = model.random.usize(..2);
                print!("{side}: ");
                model.work(Side::Workspace(&forks[side])).await;
            }
            let side = model.random.usize(..2);
            let ours = &forks[side];
            let theirs = &forks[1 - side];
            let before = view(ours).await;
            let other = view(theirs).await;
            scene.store.gc().await.unwrap();
            let merged = ours.merge(theirs, Scope::Everything).await.unwrap();
            println!(
                "merge into {side}: {} {}",
                listed(&merged.changes.changes),
                clashes(&merged.conflicts)
            );
            let after = view(ours).await;
            if merged.conflicts.is_empty() {
                clean += 1;
                model.assert_kept(&after);
                assert!(
                    lines_of(&after).is_disjoint(&model.replaced),
                    "a replaced line is back in {after:#?}"
                );
            } else {
                // Between them, the two ways to resolve have every line.
                let mut both = after.clone();
                for how in [Resolution::Ours, Resolution::Theirs] {
                    let fork = ours.fork().await.unwrap();
                    fork.resolve(&[path("/")], how).await.unwrap();
                    both.extend(
                        view(&fork)
                            .await
                            .into_iter()
                            .map(|(name, text)| (format!("{how:?} {name}"), text)),
                    );
                }
                model.assert_kept(&both);
                ours.undo(1).await.unwrap();
                assert_eq!((view(ours).await, view(theirs).await), (before, other));
                break;
            }
        }
    }
    assert!(clean > seeds().end);
}

#[tokio::test]
async fn any_snapshot_comes_back_with_its_changes() {
    for seed in seeds() {
        let mut model = Model::new(seed);
        let mut kept = Vec::new();
        let mut scene = model.scene().await;
        for _ in 0..40 {
            match model.random.u8(..10) {
                0 => kept.push((
                    scene.ws.snapshot(None).await.unwrap().label(),
                    view(&scene.ws).await,
                    changes(&scene.ws).await,
                )),
                1 => scene.restart().await,
                2 if !kept.is_empty() => {
                    let (label, tree, listed) = &kept[model.random.usize(..kept.len())];
                    scene.ws.restore(label).await.unwrap();
                    assert_eq!((&view(&scene.ws).await, &changes(&scene.ws).await), (tree, listed));
                }
                _ => model.work(Side::Workspace(&scene.ws)).await,
            }
        }
    }
}
