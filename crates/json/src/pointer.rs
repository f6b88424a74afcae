//! JSON Pointers (RFC 6901).

use std::fmt::Display;

/// The pointer to `step` below `parent`.
pub fn child(parent: &str, step: impl Display) -> String {
    format!("{parent}/{}", step.to_string().replace('~', "~0").replace('/', "~1"))
}

/// The names and indexes that a pointer goes through.
pub fn steps(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"))
}

/// A pointer as people write it: `/edits/0/oldText` becomes `edits[0].oldText`.
pub fn dotted(pointer: &str) -> String {
    let mut path = String::new();
    for step in steps(pointer) {
        if path.is_empty() {
            path = step;
        } else if step.parse::<usize>().is_ok() {
            path.extend(["[", &step, "]"]);
        } else {
            path.extend([".", &step]);
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_survive_a_round_trip() {
        let pointer = child(&child(&child("", "a/b"), 0), "~1");
        assert_eq!(pointer, "/a~1b/0/~01");
        assert_eq!(dotted(&pointer), "a/b[0].~1");
    }
}
