//! A schema in the dialects that model providers take, and the way back for arguments written in them.
//!
//! A translation may take more than the original, which dispatch still enforces. It takes less in
//! one way only: an object in a union has the names of its own branch, and none of the others'.

mod dialect;
mod print;
mod restore;
mod shape;
mod strict;

use std::sync::Arc;

use serde_json::Value;
use stipule_json::Json;

pub use self::dialect::{Dialect, portable_name};
use self::restore::Rewrites;
use self::shape::Shapes;
use crate::Schema;

/// Something about a schema that a dialect cannot say.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Loss {
    /// The argument, as `edits[].oldText`. Empty for the arguments as a whole.
    pub path: String,
    /// What became of it.
    pub reason: String,
}

/// A schema as one provider takes it.
pub struct Translation {
    /// The schema.
    pub schema: Value,
    /// What it cannot say about the arguments as a whole, for the tool's description.
    pub note: String,
    /// What was moved to a description or renamed.
    pub losses: Vec<Loss>,
    /// How many properties may be left out.
    pub optional: usize,
    /// How many places take one of several types.
    pub unions: usize,
    shapes: Arc<Shapes>,
    rewrites: Rewrites,
}

/// The two forms in which a provider may take a schema.
pub struct Translations {
    /// For strict mode, or what rules that out.
    pub strict: Result<Translation, Loss>,
    /// For any other.
    pub loose: Translation,
}

impl Schema {
    /// This schema in `dialect`.
    pub fn translate(&self, dialect: Dialect) -> Translations {
        let shapes = Arc::new(Shapes::of(self));
        let strict = strict::check(&shapes, dialect).and_then(|()| {
            let (translation, size) = print::print(&shapes, dialect, true);
            strict::check_size(&size, dialect).map(|()| translation)
        });
        Translations { strict, loose: print::print(&shapes, dialect, false).0 }
    }
}

impl Translation {
    /// Whether [`restore`](Self::restore) could change the arguments in this text.
    pub fn may_restore(&self, arguments: &str) -> bool {
        self.rewrites.names || (self.rewrites.nulls && arguments.contains("null"))
    }

    /// Undoes the translation's own rewrites, and says whether there were any.
    pub fn restore(&self, arguments: &mut Json<'_>) -> bool {
        self.rewrites.undo(&self.shapes, vec![self.shapes.root], arguments)
    }
}
