//! `tomlq`: prints the value at a dotted path of a TOML file.

use toml_edit::{DocumentMut, Item, Key};

use super::{Arguments, Command, Outcome, Process, utf8};

pub(super) const TOMLQ: Command =
    Command::streaming("tomlq", "-r, -t", "DOTTED.PATH [FILE]", |p, args| Box::pin(tomlq(p, args)));

/// Returns the item at a dotted path. A number in the path is an index into an array.
fn find<'a>(mut item: &'a Item, path: &str) -> Option<&'a Item> {
    let path = path.trim_start_matches('.');
    let keys = if path.is_empty() { Vec::new() } else { Key::parse(path).ok()? };
    for key in keys {
        item = item.get(key.get()).or_else(|| item.get(key.get().parse::<usize>().ok()?))?;
    }
    Some(item)
}

async fn tomlq(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let [Some(path), name] = args.at_most()? else { return Err("missing operand".into()) };
    let name = name.unwrap_or("-");
    let bytes = p.read(name).await?;
    let document: DocumentMut =
        utf8(name, &bytes)?.parse().map_err(|cause| format!("{name}: {cause}"))?;
    let item = find(document.as_item(), path).ok_or(format!("{name} has no {path}"))?;
    let text = match item {
        _ if args.has("-t") => item.type_name().into(),
        Item::Value(value) => match value.as_str() {
            Some(text) if args.has("-r") => {
                p.println(text);
                return Ok(());
            }
            _ => value.clone().decorated("", "").to_string(),
        },
        Item::Table(table) => {
            let mut table = table.clone();
            table.decor_mut().clear();
            DocumentMut::from(table).to_string()
        }
        other => other.to_string(),
    };
    p.println(text.trim());
    Ok(())
}
