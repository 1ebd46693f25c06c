//! Rewords the advice in an error, so that it names the command's flags.

use sandfs_core::{Error, Remedy};

/// Replaces the text of the error's [`Remedy`], if it has one. `replace_flag` is the flag that
/// makes the failed command replace a file that a program has open.
pub(super) fn reword(error: &mut anyhow::Error, replace_flag: &str) {
    let Some(error) = error.downcast_mut::<Error>() else { return };
    let or_else = "pull the file, or name the other paths";
    *error = error.clone().word_remedy(|remedy| match remedy {
        Remedy::ReplaceOpenFile => format!("{replace_flag} writes it anyway"),
        Remedy::DiscardChanges => "add --force to lose them".into(),
        Remedy::ApplyToBranch => format!("apply with --branch, {or_else}"),
        Remedy::ApplyToFolder => format!("apply with --to, {or_else}"),
        Remedy::MapFileAtPath => "map it at a path, or write archive: before it".into(),
        Remedy::Publish => "publish it and merge it where its folder is, or apply with --to".into(),
        Remedy::ExcludeSecrets => {
            "add --exclude GLOB to leave one out, or --allow-secret GLOB".into()
        }
        Remedy::Resend => "publish it again with --resend from a machine that has it".into(),
        other => other.to_string(),
    });
}
