//! `inside`: where a path leads on this machine, also if its last parts do not exist yet.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;
const LONGEST: usize = 4096;

type Problem = &'static str;

/// A folder is inside itself. `base` is what a relative path starts from.
pub(super) fn is_inside(path: &str, folder: &str, base: Option<&str>) -> Result<bool, Problem> {
    let folder = resolve(&absolute(folder, base)?, &mut 0)?;
    let path = absolute(path, base)?;
    // The system follows a link before it goes up from it. Many programs drop the link and the `..` together.
    let by_system = resolve(&path, &mut 0)?.starts_with(&folder);
    let by_spelling = resolve(&without_dots(&path), &mut 0)?.starts_with(&folder);
    if by_system == by_spelling { Ok(by_system) } else { Err("a path goes up from a link") }
}

fn absolute(path: &str, base: Option<&str>) -> Result<PathBuf, Problem> {
    // Tools expand `~`, variables and addresses, and some trim a path, each in their own way.
    let is_expanded =
        path.starts_with(['~', '$', '"', '\'']) || path.starts_with("file:") || path.contains("://");
    if path.is_empty()
        || path.len() > LONGEST
        || path != path.trim()
        || path.contains(['\0', '\\'])
        || is_expanded
    {
        return Err("a path is not plain");
    }
    let path = Path::new(base.unwrap_or_default()).join(path);
    if path.is_absolute() { Ok(path) } else { Err("a path is relative, and `inside` was given no base") }
}

pub(super) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}

/// A link is followed even if its target is missing, since writing to it creates that.
fn resolve(path: &Path, links: &mut usize) -> Result<PathBuf, Problem> {
    let mut real = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(part);
        if real.starts_with("/proc") {
            return Err("a path means something else to each process");
        }
        match real.read_link() {
            Ok(_) if *links == MOST_LINKS => return Err("a path has too many links"),
            Ok(target) => {
                *links += 1;
                real.pop();
                real = resolve(&real.join(target), links)?;
            }
            Err(error) => match error.kind() {
                ErrorKind::InvalidInput | ErrorKind::NotFound | ErrorKind::NotADirectory => {}
                _ => return Err("a path cannot be looked at"),
            },
        }
    }
    Ok(real)
}
