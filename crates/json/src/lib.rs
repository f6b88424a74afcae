//! JSON that keeps its meaning on the way through.
//!
//! [`Raw`] and [`Object`] carry text that is forwarded without being understood. [`Json`] is the
//! one reading of text that is judged: it refuses duplicate keys and keeps every digit, so the
//! gate and the server behind it cannot see two different values.

mod number;
mod object;
mod parse;
pub mod pointer;
mod raw;
mod reader;
mod strings;
mod tree;

pub use bytestring::ByteString as Text;
pub use number::Number;
pub use object::Object;
pub use parse::{MAX_DEPTH, MAX_VALUES, ParseError, ParseErrorKind};
pub use raw::{Raw, text_from_bytes};
pub use reader::{ReadError, Reader};
pub use tree::{Json, Members, write_string};
