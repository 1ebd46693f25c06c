//! Checks that the modules import each other only in the order of the table in `lib.rs`.

use std::{collections::HashMap, fs, path::Path};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// Returns the row of each module in the table of layers.
fn layers(lib: &str) -> HashMap<&str, usize> {
    let (_, table) = lib.split_once("# Layers").unwrap();
    let rows = table.lines().filter(|line| line.starts_with("//! |")).enumerate();
    rows.flat_map(|(row, line)| line.split('`').skip(1).step_by(2).map(move |name| (name, row)))
        .collect()
}

fn without_comments(text: &str) -> String {
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Returns the paths that follow each `prefix`. A group in braces gives one for each member.
fn paths_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let mut paths = Vec::new();
    for (position, _) in code.match_indices(prefix) {
        let rest = &code[position + prefix.len()..];
        let Some(group) = rest.strip_prefix('{') else {
            paths.extend(rest.split(';').next());
            continue;
        };

        let mut depth = 0;
        let mut start = 0;
        for (end, c) in group.char_indices() {
            if depth == 0 && matches!(c, ',' | '}') {
                paths.push(&group[start..end]);
                start = end + 1;
            }
            match c {
                '{' => depth += 1,
                '}' if depth == 0 => break,
                '}' => depth -= 1,
                _ => {}
            }
        }
    }
    paths
}

/// Returns the code of a module, and how each of its files can name the crate's root.
fn files_of(module: &str) -> Vec<(String, &'static [&'static str])> {
    let read = |path: &Path| without_comments(&fs::read_to_string(path).unwrap());
    let folder = Path::new(CRATE).join(module);
    let Ok(entries) = fs::read_dir(&folder) else {
        return vec![(read(&folder.with_extension("rs")), &["crate::", "super::"])];
    };

    let mut files: Vec<(_, &[_])> = Vec::new();
    for path in entries.map(|entry| entry.unwrap().path()) {
        let to_root: &[_] = if path.ends_with("mod.rs") {
            &["crate::", "super::"]
        } else {
            &["crate::", "super::super::"]
        };
        files.push((read(&path), to_root));
    }
    files
}

#[test]
fn no_module_imports_from_a_later_layer() {
    let lib = fs::read_to_string(Path::new(CRATE).join("lib.rs")).unwrap();
    let layers = layers(&lib);
    let code = without_comments(&lib);

    // `crate::Foo` imports from the module that the root re-exports `Foo` from.
    let mut homes = HashMap::new();
    for export in paths_after(&code, "pub use self::") {
        let mut names = words(export);
        let Some(module) = names.next() else { continue };
        homes.extend(names.map(|name| (name, module)));
    }
    let modules = lib.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    homes.extend(modules.clone().map(|module| (module, module)));

    let layer =
        |module: &str| *layers.get(module).unwrap_or_else(|| panic!("{module} has no layer"));
    let mut upward = Vec::new();
    let mut checked = 0;
    for module in modules {
        for (code, prefixes) in files_of(module) {
            let paths = prefixes.iter().flat_map(|prefix| paths_after(&code, prefix));
            for name in paths.filter_map(|path| words(path).next()) {
                let Some(home) = homes.get(name) else { continue };
                checked += 1;
                if layer(home) > layer(module) {
                    upward.push(format!("{module} imports {name} from {home}"));
                }
            }
        }
    }
    assert!(checked > 500, "only {checked} imports were found");
    assert!(upward.is_empty(), "{upward:#?}");
}
