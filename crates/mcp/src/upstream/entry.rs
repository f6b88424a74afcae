//! Tells one server from another, so that what one said or did is not credited to the other.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use stipule_json::Raw;

use super::{Launch, Location};

impl Location {
    /// Text that differs for two entries that may lead to different data. It may hold secrets.
    pub fn entry(&self) -> String {
        let (place, mut settings) = match self {
            Self::Remote(remote) => (vec![remote.url()], remote.settings()),
            Self::Local(Launch { program, args, env, cwd, .. }) => {
                let folder =
                    std::path::absolute(cwd.as_deref().unwrap_or(Path::new("."))).unwrap_or_default();
                let (folder, program) = (normalized(&folder), normalized(program.as_ref()));
                let words = [&folder, &program].into_iter().chain(args);
                (words.map(|word| word.to_string_lossy().into_owned()).collect(), env.clone())
            }
        };
        settings.sort_unstable();
        Raw::of(&(place, settings)).to_string()
    }
}

/// Resolves `.` and `..` by the text alone. Links are not followed, since a deployment swaps them.
fn normalized(path: &Path) -> OsString {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        if component != Component::ParentDir || !resolved.pop() {
            resolved.push(component);
        }
    }
    resolved.into_os_string()
}
