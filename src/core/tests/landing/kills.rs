//! An apply, and its undoing, is interrupted or fails at each of its steps.

use std::sync::Arc;

use parking_lot::Mutex;
use sandfs_core::{Progress, SourceOpener, SourceSpec};
use tokio::sync::Notify;

use crate::{wrapped::*, *};

/// Once armed, lets a number of write operations pass, and then hangs or fails once.
#[derive(Clone, Default)]
struct Fuse {
    left: Arc<Mutex<Option<(usize, bool)>>>,
    blown: Arc<Notify>,
}

impl Fuse {
    fn around(&self, folder: Arc<dyn Source>) -> Arc<dyn Source> {
        let fuse = self.clone();
        Arc::new(Wrapped::new(folder, move |_| {
            let left = &mut *fuse.left.lock();
            match left.take() {
                Some((0, true)) => {
                    fuse.blown.notify_one();
                    return Then::Hang;
                }
                Some((0, false)) => return Then::Fail,
                armed => *left = armed.map(|(count, kills)| (count - 1, kills)),
            }
            Then::Go
        }))
    }

    /// Runs `work`, and returns whether it finished before the fault struck.
    async fn run(
        &self,
        step: usize,
        kills: bool,
        work: impl Future<Output = sandfs_core::Result<Applied>>,
    ) -> bool {
        *self.left.lock() = Some((step, kills));
        let is_ok =
            tokio::select! { done = work => done.is_ok(), () = self.blown.notified() => false };
        let is_whole = self.left.lock().take().is_some();
        assert!(is_ok || !is_whole, "it failed by itself");
        is_whole
    }
}

impl SourceOpener for Fuse {
    fn open(&self, spec: &SourceSpec) -> std::io::Result<Arc<dyn Source>> {
        Ok(self.around(Opener::default().open(spec)?))
    }
}

/// Makes a scene that is ready to apply, with what the folder holds now and will hold then.
async fn prepare(fuse: &Fuse) -> (Scene, Tree, Tree) {
    let old = "old\n".repeat(300_000);
    let new = "new\n".repeat(600_000);
    let files = [
        ("big", &*old),
        ("both", &lines(&[])),
        ("d/x", "1"),
        ("f", "2"),
        ("g/y", "3"),
        ("gone", "4"),
        ("run", "5"),
    ];
    let mut scene = Scene::new(&files).await;
    let ws = &scene.ws;
    ws.write("big", &new).await.unwrap();
    ws.write("both", lines(&[(1, "agent")])).await.unwrap();
    ws.rename("d", "moved").await.unwrap();
    for (gone, new) in [("f", "f/dir"), ("g", "g"), ("gone", "new/file")] {
        ws.remove(gone, true).await.unwrap();
        ws.write(new, new).await.unwrap();
    }
    #[cfg(unix)]
    ws.symlink("big", "link").await.unwrap();
    chmod(ws, "run", 0o755).await;
    let mut after = view(ws).await;
    after.insert("both".into(), lines(&[(1, "agent"), (100, "user")]));
    scene.host.write("both", lines(&[(100, "user")]));
    scene.store.sync().await.unwrap();
    reopen(&mut scene, fuse, 0).await;
    let before = scene.host.tree();
    (scene, before, after)
}

async fn reopen(scene: &mut Scene, fuse: &Fuse, seed: usize) {
    scene.disk = scene.disk.after_power_cut(&mut fastrand::Rng::with_seed(seed as u64));
    scene.store = scene.disk.store(fuse.clone()).unwrap();
    scene.store.gc().await.unwrap();
    scene.ws = scene.store.workspace("ws").await.unwrap();
}

fn assert_whole(host: &Folder, before: &Tree, after: &Tree) {
    let mut now = host.tree();
    now.retain(|path, text| !path.contains(".sandfs-") && text != "/");
    for (path, text) in &now {
        assert!(
            before.get(path) == Some(text) || after.get(path) == Some(text),
            "{path} is half written"
        );
    }
    for path in before.keys().filter(|path| after.contains_key(*path)) {
        assert!(now.contains_key(path), "{path} is missing");
    }
    assert!(
        now.contains_key("d/x") || now.contains_key("moved/x"),
        "a moved file is in neither place"
    );
}

#[tokio::test]
#[cfg_attr(windows, ignore = "Windows has no modes")]
async fn an_apply_that_is_cut_off_anywhere_can_be_finished_or_undone() {
    for (kills, finishes) in [(true, true), (true, false), (false, true), (false, false)] {
        for step in 0.. {
            let fuse = Fuse::default();
            let (mut scene, before, after) = prepare(&fuse).await;
            if fuse.run(step, kills, scene.ws.apply(&ApplyOptions::default())).await {
                assert!(step > 20 && scene.host.tree() == after);
                break;
            }
            println!("step {step}, killed {kills}, finished {finishes}");
            assert_whole(&scene.host, &before, &after);
            if kills {
                reopen(&mut scene, &fuse, step).await;
                assert!(scene.ws.is_applying().unwrap());
            }
            if !finishes && scene.ws.is_applying().unwrap() {
                let undone = scene.ws.undo_apply(false, &Progress::default()).await.unwrap();
                assert_eq!(clashes(&undone.conflicts), "");
            }
            assert!(finishes || scene.host.tree() == before);
            assert_eq!(clashes(&apply(&scene.ws).await.conflicts), "");
            assert!(scene.host.tree() == after && view(&scene.ws).await == after);
            assert_eq!(
                (changes(&scene.ws).await, scene.ws.is_applying().unwrap()),
                ("".into(), false)
            );
            scene.ws.undo_apply(false, &Progress::default()).await.unwrap();
            assert!(scene.host.tree() == before);
        }
    }
}

#[tokio::test]
async fn an_undo_that_is_cut_off_anywhere_can_be_finished() {
    for step in 0.. {
        let fuse = Fuse::default();
        let progress = Progress::default();
        let (mut scene, before, after) = prepare(&fuse).await;
        apply(&scene.ws).await;
        if fuse.run(step, true, scene.ws.undo_apply(false, &progress)).await {
            assert!(step > 15 && scene.host.tree() == before);
            break;
        }
        println!("step {step}");
        assert_whole(&scene.host, &before, &after);
        reopen(&mut scene, &fuse, step).await;
        assert_eq!(clashes(&scene.ws.undo_apply(false, &progress).await.unwrap().conflicts), "");
        assert!(scene.host.tree() == before);
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "Windows has no modes")]
async fn a_store_that_stops_anywhere_in_an_apply_loses_no_file() {
    for step in 0.. {
        let fuse = Fuse::default();
        let (mut scene, before, after) = prepare(&fuse).await;
        let first = scene.disk.state().operations;
        scene.disk.state().fault = Some(sim_disk::Fault::From(first + step * 3));
        if scene.ws.apply(&ApplyOptions::default()).await.is_ok() {
            assert!(step > 10);
            break;
        }
        println!("step {step}");
        assert_whole(&scene.host, &before, &after);
        reopen(&mut scene, &fuse, step as usize).await;
        assert_eq!(clashes(&apply(&scene.ws).await.conflicts), "");
        assert!(scene.host.tree() == after);
        scene.ws.undo_apply(false, &Progress::default()).await.unwrap();
        assert!(scene.host.tree() == before);
    }
}
