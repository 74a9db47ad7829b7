//! Changes one table in TOML, and keeps the comments and the layout of the rest.

use serde_json::{Map, Value};
use toml_edit::{Decor, DocumentMut, InlineTable, Item, TableLike};

/// `text`, in which the table at `place` says what `wanted` does. It says what `now` does.
pub(super) fn rewrite(
    text: &str,
    place: &[&str],
    now: &Map<String, Value>,
    wanted: &Map<String, Value>,
) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let entry = place.iter().try_fold(document.as_item_mut(), |item, key| item.get_mut(key))?;
    let can_have_comments = entry.is_table();
    let entry = entry.as_table_like_mut()?;

    let mut orphans = String::new();
    change(entry, now, wanted, &mut orphans)?;
    if let Some((mut first, _)) =
        entry.iter_mut().find(|(_, item)| item.is_value()).filter(|_| can_have_comments)
    {
        let decor = first.leaf_decor_mut();
        let own = decor.prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default();
        decor.set_prefix(format!("{orphans}{own}"));
    }
    // It is always written with bare line feeds.
    let written = document.to_string();
    Some(if text.contains("\r\n") { written.replace("\r\n", "\n").replace('\n', "\r\n") } else { written })
}

/// The comments of what is removed are added to `orphans`.
fn change(
    table: &mut dyn TableLike,
    now: &Map<String, Value>,
    wanted: &Map<String, Value>,
    orphans: &mut String,
) -> Option<()> {
    for key in now.keys().filter(|key| !wanted.contains_key(*key)) {
        gather_comments(table, key, orphans);
        table.remove(key);
    }
    for (key, value) in wanted.iter().filter(|(key, value)| now.get(*key) != Some(value)) {
        match (table.get_mut(key), now.get(key), value) {
            (Some(item), Some(Value::Object(now)), Value::Object(wanted)) => {
                change(item.as_table_like_mut()?, now, wanted, orphans)?
            }
            (Some(item), Some(Value::Array(now)), Value::Array(wanted)) => {
                change_front(item.as_array_mut()?, now, wanted)?
            }
            (Some(Item::Value(old)), ..) => {
                let mut new = to_toml(value)?;
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            _ => drop(table.insert(key, Item::Value(to_toml(value)?))),
        }
    }
    Some(())
}

/// The items that both end with stay as they are written.
fn change_front(array: &mut toml_edit::Array, now: &[Value], wanted: &[Value]) -> Option<()> {
    let kept = now.iter().rev().zip(wanted.iter().rev()).take_while(|(now, wanted)| now == wanted).count();
    let first_gap =
        array.get(0).and_then(|first| first.decor().prefix()?.as_str()).unwrap_or_default().to_owned();
    (kept..now.len()).for_each(|_| drop(array.remove(0)));
    for (index, item) in wanted[..wanted.len() - kept].iter().enumerate() {
        array.insert(index, to_toml(item)?);
    }
    // On one line, only the first item has no space before it.
    if !first_gap.contains('\n') {
        for (index, item) in array.iter_mut().enumerate().take(wanted.len() - kept + 1) {
            item.decor_mut().set_prefix(if index == 0 { first_gap.as_str() } else { " " });
        }
    }
    Some(())
}

fn gather_comments(table: &dyn TableLike, key: &str, comments: &mut String) {
    let Some((key, item)) = table.get_key_value(key) else { return };
    let around_item =
        item.as_value().map(toml_edit::Value::decor).or(item.as_table().map(toml_edit::Table::decor));
    let sides = |decor: &Decor| {
        [decor.prefix(), decor.suffix()]
            .map(|side| side.and_then(|it| it.as_str()).unwrap_or_default().to_owned())
    };
    for side in [key.leaf_decor()].into_iter().chain(around_item).flat_map(sides) {
        comments.extend(
            side.lines().map(str::trim).filter(|line| line.starts_with('#')).map(|line| format!("{line}\n")),
        );
    }
    if let Some(inner) = item.as_table_like() {
        inner.iter().for_each(|(key, _)| gather_comments(inner, key, comments));
    }
}

fn to_toml(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_str().parse().ok()?,
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(to_toml).collect::<Option<toml_edit::Array>>()?.into(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| Some((key, to_toml(value)?)))
            .collect::<Option<InlineTable>>()?
            .into(),
    })
}
