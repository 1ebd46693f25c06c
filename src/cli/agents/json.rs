//! Reads and edits JSON through a syntax tree that keeps comments, order and white space.

use anyhow::{Context as _, Result, bail};
use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstNode, CstObjectProp, CstRootNode},
};
use serde_json::{Value, json};

use super::document::{Edit, Format, dotted, wrong_type};

fn syntax_tree(text: &str, format: Format) -> Result<CstRootNode> {
    let options = ParseOptions {
        allow_comments: format != Format::Json,
        allow_trailing_commas: format == Format::Jsonc,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    Ok(CstRootNode::parse(text, &options)?)
}

pub(super) fn parse(text: &str, format: Format) -> Result<Value> {
    let root = syntax_tree(text, format)?;
    if root.value().is_none() {
        return Ok(json!({}));
    }
    root.to_serde_value().filter(Value::is_object).context("it does not hold a JSON object")
}

pub(super) fn edit(text: &str, format: Format, edits: &[Edit]) -> Result<String> {
    let root = syntax_tree(text, format)?;
    let top = CstNode::from(root.object_value_or_set());
    for edit in edits {
        match edit {
            Edit::Set(keys, value) => {
                property_at(&top, keys, CstInputValue::Null)?.set_value(input(value));
            }
            Edit::Append(keys, value) => {
                let property = property_at(&top, keys, CstInputValue::Array(Vec::new()))?;
                let array = property.array_value().ok_or_else(|| wrong_type(keys, "an array"))?;
                array.append(input(value));
            }
            Edit::Remove(keys) => remove(&top, keys)?,
        }
    }
    Ok(root.to_string())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(elements) => CstInputValue::Array(elements.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, it)| (key.clone(), input(it))).collect())
        }
    }
}

/// Returns the property or the element that the last of `keys` names in `parent`.
fn child(parent: &CstNode, keys: &[String]) -> Result<Option<CstNode>> {
    let Some((key, above)) = keys.split_last() else { return Ok(None) };
    if let Some((array, index)) = parent.as_array().zip(key.parse().ok()) {
        return Ok(array.elements().into_iter().nth(index));
    }
    let mut found = parent.as_object().ok_or_else(|| wrong_type(above, "an object"))?.properties();
    found.retain(|property| property.decoded_name().as_ref() == Some(key));
    if found.len() > 1 {
        bail!("it has the key {} more than once", dotted(keys));
    }
    Ok(found.pop().map(Into::into))
}

/// Returns the value of a property, or the node itself for an array element.
fn value_of(node: &CstNode) -> CstNode {
    node.as_object_prop().and_then(|property| property.value()).unwrap_or_else(|| node.clone())
}

/// Returns the property at `keys`. A missing one is created with the value `initial`.
fn property_at(top: &CstNode, keys: &[String], initial: CstInputValue) -> Result<CstObjectProp> {
    let mut node = top.clone();
    for (depth, key) in keys.iter().enumerate() {
        let parent = value_of(&node);
        if let Some(found) = child(&parent, &keys[..=depth])? {
            node = found;
            continue;
        }
        let object = parent.as_object().ok_or_else(|| wrong_type(&keys[..depth], "an object"))?;
        let is_last = depth + 1 == keys.len();
        let value = if is_last { initial.clone() } else { CstInputValue::Object(Vec::new()) };
        node = object.append(key, value).into();
    }
    node.as_object_prop().ok_or_else(|| wrong_type(keys, "a property"))
}

fn remove(top: &CstNode, keys: &[String]) -> Result<()> {
    let mut nodes = Vec::new();
    for depth in 1..=keys.len() {
        let parent = value_of(nodes.last().unwrap_or(top));
        let Some(node) = child(&parent, &keys[..depth])? else { return Ok(()) };
        nodes.push(node);
    }
    let Some(target) = nodes.pop() else { return Ok(()) };
    target.remove();
    for above in nodes.into_iter().rev() {
        let value = value_of(&above);
        let has_comment = value.children().iter().any(CstNode::is_comment);
        if has_comment || !value.children_exclude_trivia_and_tokens().is_empty() {
            break;
        }
        above.remove();
    }
    Ok(())
}
