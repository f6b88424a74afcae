//! `path(base, p)`, which resolves a path by its text alone: links are not followed.

use cel::common::types::CelString;
use cel::common::value::CowVal;

use super::functions::{Args, Outcome, fault, string};

const SLASHES: [char; 2] = ['/', '\\'];

pub(super) fn path<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let resolved = resolve(string(&args, 0)?, string(&args, 1)?);
    let resolved =
        resolved.ok_or_else(|| fault("`path` was given a path that servers read in different ways"))?;
    Ok(CowVal::owned(CelString::from(resolved)))
}

/// `None` if where the path leads depends on the server, so that no answer would be safe for every rule.
fn resolve(base: &str, path: &str) -> Option<String> {
    let climbs = path.split(SLASHES).any(|part| part == "..");
    // Many servers take `~` and `~name` for a home folder, so they are never inside `base`.
    let user = path.split(SLASHES).next().and_then(|first| first.strip_prefix('~'));
    if user.is_some_and(|name| name.chars().all(|letter| letter.is_alphanumeric() || "._-".contains(letter)))
    {
        return (!climbs).then(|| normalized("", path));
    }
    let anchor = if base.is_empty() { path } else { base };
    if has_drive(anchor) || anchor.starts_with(r"\\") {
        return on_windows(&base.replace('\\', "/"), &path.replace('\\', "/"));
    }
    let starts_on_windows =
        path.starts_with('\\') || (has_drive(path) && path.get(2..)?.starts_with(SLASHES));
    if starts_on_windows || (climbs && path.contains('\\')) {
        return None;
    }
    let joined =
        if path.starts_with('/') || base.is_empty() { path.to_owned() } else { format!("{base}/{path}") };
    Some(normalized(if joined.starts_with('/') { "/" } else { "" }, &joined))
}

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic())
}

/// Both have forward slashes by now.
fn on_windows(base: &str, path: &str) -> Option<String> {
    // Windows drops the dots and spaces at the end of a name.
    if path.split('/').any(|part| part.ends_with(['.', ' ']) && !matches!(part, "." | "..")) {
        return None;
    }
    if has_drive(path) || path.starts_with("//") {
        let (root, rest) = windows_root(path)?;
        return Some(normalized(&root, rest));
    }
    let (root, folder) = windows_root(base)?;
    let folder = if path.starts_with('/') { "" } else { folder };
    Some(normalized(&root, &format!("{folder}/{path}")))
}

/// `C:/` or `//host/share/`, and the rest. `C:name` has none, since it starts from the drive's current folder.
fn windows_root(path: &str) -> Option<(String, &str)> {
    if let Some(share) = path.strip_prefix("//") {
        let mut parts = share.splitn(3, '/');
        return Some((format!("//{}/{}/", parts.next()?, parts.next()?), parts.next().unwrap_or_default()));
    }
    let (drive, rest) = path.split_at_checked(2)?;
    rest.starts_with('/').then(|| (format!("{}/", drive.to_ascii_uppercase()), rest))
}

/// `root` is empty for a relative path, which may climb out of its start.
fn normalized(root: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part != ".." || (parts.pop_if(|last| *last != "..").is_none() && root.is_empty()) {
            parts.push(part);
        }
    }
    if root.is_empty() && parts.is_empty() { ".".to_owned() } else { root.to_owned() + &parts.join("/") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_read_as_its_base_is_written() {
        for (base, path, expected) in [
            ("/srv/work", "a/../../b//./c", "/srv/b/c"),
            ("/srv/work", r"a\x2db", r"/srv/work/a\x2db"),
            ("/srv/work", "~/.ssh", "~/.ssh"),
            ("/srv/work", "~root/.ssh", "~root/.ssh"),
            ("/srv/work", "~$draft.docx", "/srv/work/~$draft.docx"),
            ("", "a/..", "."),
            (r"C:\work\src", r"..\..\..\x", "C:/x"),
            (r"c:\work", r"src\a/b", "C:/work/src/a/b"),
            (r"C:\work", r"\x", "C:/x"),
            (r"C:\work", r"d:\x", "D:/x"),
            (r"C:\work", r"\\host\share\..\x", "//host/share/x"),
            ("", r"C:\repo\.", "C:/repo"),
        ] {
            assert_eq!(resolve(base, path).as_deref(), Some(expected), "{path}");
        }
    }

    #[test]
    fn a_path_with_two_readings_has_none() {
        for path in [r"..\..\x", r"a\b/../../x", r"\x", r"C:\x", "C:/x", "~/../x"] {
            assert_eq!(resolve("/srv/work", path), None, "{path}");
        }
        for path in ["D:x", r".. \x", "secret./x"] {
            assert_eq!(resolve(r"C:\work", path), None, "{path}");
        }
    }
}
