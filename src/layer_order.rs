//! Checks that each module of this crate uses only the modules below it.

use std::{fs, path::Path};

/// The modules, from the lowest to the highest.
const LAYERS: [&str; 9] =
    ["platform", "api", "mount", "exec", "host", "client", "daemon", "web", "cli"];

/// Returns the first name of each path that follows `crate::` in the code of a file.
fn imported_modules(text: &str) -> Vec<String> {
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<String>();
    let first_name = |path: &str| {
        path.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect()
    };
    let mut modules = Vec::new();
    for rest in code.split("crate::").skip(1) {
        modules.push(first_name(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => modules.push(first_name(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    modules
}

fn check(dir: &Path, higher: &[&str]) {
    for entry in fs::read_dir(dir).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            check(&path, higher);
            continue;
        }
        for module in imported_modules(&fs::read_to_string(&path).unwrap()) {
            assert!(!higher.contains(&&*module), "{} uses {module}", path.display());
        }
    }
}

#[test]
fn no_module_uses_a_higher_one() {
    assert_eq!(imported_modules("use crate::{a::{x, y}, b};"), ["", "a", "b"]);
    for (level, layer) in LAYERS.iter().enumerate() {
        check(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer), &LAYERS[level + 1..]);
    }
}
