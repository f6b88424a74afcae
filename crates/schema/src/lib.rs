//! JSON Schemas as tools use them: closed against unknown names, and explained to a model.
//!
//! A [`Schema`] is validated by the `jsonschema` crate, exactly as the server wrote it. Everything
//! that Stipule adds walks one graph of its subschemas and can only refuse more.

mod backtracking;
mod closing;
mod compare;
mod defaults;
mod edit;
mod explain;
mod fields;
mod graph;
mod instance;
mod nearest_branch;
mod outline;
mod paths;
mod position;
mod problem;
mod reference;
mod repair;
mod schema;
mod suggest;
mod translate;
mod undescribed;
mod unknown;
mod validator;
mod wording;

pub use compare::{Cause, Narrowing};
pub use edit::Edit;
pub use fields::{Field, Part};
pub use outline::Summary;
pub use paths::Step;
pub use problem::{MAX_PROBLEMS, Problem};
pub use repair::{Repair, Repaired};
pub use schema::{MAX_SUBSCHEMAS, Schema, SchemaError, Strictness};
pub use suggest::{did_you_mean, nearest, words};
pub use translate::{Dialect, Loss, Translation, Translations, portable_name};
pub use undescribed::without_descriptions;
pub use wording::clipped;
