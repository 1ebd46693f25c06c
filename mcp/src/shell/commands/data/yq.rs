//! `yq`: runs a filter of `jq` on YAML.

use std::{
    collections::{BTreeSet, HashMap},
    sync::LazyLock,
};

use jaq_json::{Val, write::Pp};
use regex::{Captures, Regex};

use super::{
    Arguments, Command, Content, Drains, Failure, Outcome, Process, jq::with_prelude, library,
    utf8, yaml,
};
use crate::shell::constant_regex;

pub(super) const YQ: Command = Command::streaming(
    "yq",
    "-i --inplace, -p --input-format auto|yaml|json, -o --output-format yaml|json, \
     -r --raw-output, -c --compact-output, -I --indent N, -N --no-doc, -e --exit-status, \
     -n --null-input, -s --slurp, --expression FILTER",
    "FILTER [FILE...]",
    |p, args| Box::pin(yq(p, args)),
)
.draining_stdin(Drains::WithOnlyProgram)
.preprocessed_by(|words| {
    if words.first().is_some_and(|word| word == "e" || word == "eval") {
        words.remove(0);
    }
    for word in words {
        if let (Some("-o=" | "-p=" | "-I="), true) = (word.get(..3), word.len() > 3) {
            word.remove(2);
        }
    }
});

/// Matches a filter whose result is the whole document, perhaps with changes.
static EDITS: LazyLock<Regex> =
    LazyLock::new(|| constant_regex(r"^\s*\.\s*$|[^=!<>]=[^=]|\bdel\("));

static STRING_OR_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| constant_regex(r#""(?:\\.|[^"\\])*"|[0-9][0-9.eE+-]*"#));

async fn yq(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let (filter, files) = match (args.value("--expression"), &args.operands[..]) {
        (Some(filter), files) => (filter, files),
        (None, [first, rest @ ..]) if first == "." || p.stat(first).is_err() => (&**first, rest),
        (None, files) => (".", files),
    };
    if args.has("-i") && (files.len() != 1 || files[0] == "-" || args.has_any(&["-n", "-s"])) {
        return Err("-i takes one file, and neither -n nor -s".into());
    }
    let stdin = ["-".to_owned()];
    let names = if args.has("-n") {
        &[]
    } else if files.is_empty() {
        &stdin
    } else {
        files
    };
    let mut sources = Vec::new();
    let mut json = String::new();
    for name in names {
        let bytes = p.read(name).await?;
        let documents = yaml::parse(utf8(name, &bytes)?);
        for document in documents.map_err(|cause| format!("{name}: {cause}"))? {
            json += &format!("{document}\n");
        }
        sources.push(String::from_utf8(bytes).unwrap_or_default());
    }

    // The brackets give one array of results for each document.
    let mut words = vec!["-c".to_owned(), with_prelude(&format!("[{filter}\n]"))];
    words.extend(["-n", "-s"].into_iter().filter(|flag| args.has(flag)).map(String::from));
    let result = library::run_original(p, "jq", words, json.clone().into(), Content::Raw).await?;
    if result.status != 0 || !result.stderr.is_empty() {
        p.print_to_stderr(&result.stderr);
        p.status = 1;
        return Ok(());
    }
    let is_json_file = args.has("-i") && files[0].ends_with(".json");
    let format = args.value("-o").unwrap_or(if is_json_file { "json" } else { "yaml" });
    let is_edit = args.has("-i") || (EDITS.is_match(filter) && !args.has_any(&["-s", "-I", "-N"]));
    let edited = match &sources[..] {
        [source] if is_edit && format == "yaml" => Some(source.as_str()),
        _ => None,
    };
    let output = respell_decimals(
        &String::from_utf8_lossy(&result.stdout),
        [&json, filter],
        edited.is_some(),
    )?;
    let (text, is_true) = render(args, format, output.as_bytes(), edited)?;
    if args.has("-e") && !is_true {
        return Err("no matches found".into());
    } else if args.has("-i") {
        return p.write_file(&files[0], text);
    }
    p.out.extend(text.bytes());
    Ok(())
}

/// Restores the spelling that each decimal number in `output` has in the `inputs`. jq prints `3.10`
/// as `3.1`, which is a different version number.
///
/// A number with several spellings is an error, except in an edit, which keeps what it does not
/// change.
fn respell_decimals(output: &str, inputs: [&str; 2], is_edit: bool) -> Outcome<String> {
    let value =
        |text: &str| if text.contains('.') { text.parse().ok().map(f64::to_bits) } else { None };
    let mut spellings = HashMap::<_, BTreeSet<_>>::new();
    for token in inputs.into_iter().flat_map(|input| STRING_OR_NUMBER.find_iter(input)) {
        if let Some(value) = value(token.as_str()) {
            spellings.entry(value).or_default().insert(token.as_str());
        }
    }
    let mut ambiguous = None;
    let respelled = STRING_OR_NUMBER.replace_all(output, |token: &Captures<'_>| {
        let known = value(&token[0]).and_then(|value| spellings.get(&value));
        match known.map(Vec::from_iter).as_deref() {
            Some([only]) => return only.to_string(),
            Some([one, other, ..]) => ambiguous = Some(format!("{one} from {other}")),
            _ => {}
        }
        token[0].to_owned()
    });
    match ambiguous {
        Some(pair) if !is_edit => {
            Err(Failure::Unsupported(format!("it cannot tell {pair}; use grep")))
        }
        _ => Ok(respelled.into_owned()),
    }
}

/// Formats jq's output. Returns the text, and whether the last value is true. `edited` is the
/// input's text, if the results are new versions of its documents.
fn render(
    args: &Arguments,
    format: &str,
    output: &[u8],
    edited: Option<&str>,
) -> Outcome<(String, bool)> {
    let mut documents = Vec::new();
    for results in jaq_json::read::parse_many(output) {
        if let Val::Arr(results) = results.map_err(|cause| cause.to_string())? {
            documents.push(results.to_vec());
        }
    }
    let last = documents.iter().flatten().last();
    let is_true = last.is_some_and(|value| !matches!(value, Val::Null | Val::Bool(false)));
    let is_one_each = documents.iter().all(|it| matches!(it[..], [Val::Obj(_) | Val::Arr(_)]));
    if let (Some(source), true) = (edited, is_one_each && !documents.is_empty()) {
        let text = yaml::edit(source, &documents.concat()).ok_or(Failure::Unsupported(
            "this change cannot keep the file's comments and anchors; use sed, patch or edit"
                .into(),
        ))?;
        return Ok((text, is_true));
    } else if args.has("-i") && edited.is_some_and(|source| source.contains('#')) {
        let reason = "-i would drop the file's comments, since the result is not one document each";
        return Err(Failure::Unsupported(reason.into()));
    }

    let indent = args.number::<u8>("-I")?.map_or(2, usize::from);
    let mut text = Vec::new();
    for results in documents.iter().filter(|results| !results.is_empty()) {
        if format == "yaml" && !text.is_empty() && !args.has("-N") {
            text.extend(b"---\n");
        }
        for value in results {
            match value {
                Val::TStr(string) if format == "yaml" || args.has("-r") => text.extend(&***string),
                _ if format == "yaml" => text.extend(yaml::render(value, indent.max(2)).bytes()),
                _ => {
                    let is_compact = args.has("-c") || indent == 0;
                    let indent = (!is_compact).then(|| " ".repeat(indent));
                    let style = Pp { indent, sep_space: !is_compact, ..Pp::default() };
                    jaq_json::write::write(&mut text, &style, 0, value)
                        .map_err(|it| it.to_string())?;
                }
            }
            text.push(b'\n');
        }
    }
    Ok((String::from_utf8_lossy(&text).into_owned(), is_true))
}
