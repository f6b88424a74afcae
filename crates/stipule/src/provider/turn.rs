//! One response of a model's: the calls in it, and the messages that carry their results back.

use foldhash::HashSet;
use stipule_json::{Object, Raw, Text};

use super::{Format, Output, Stop, WireCall};
use crate::{Answer, UnknownTool, Verdict};

const MAX_ITEMS: usize = 1_000;

/// Why a response cannot be dispatched.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ResponseError {
    /// It is not the JSON of any provider's response.
    #[error("expected a whole response of Chat Completions, Responses, Anthropic's Messages or Gemini")]
    Unrecognized,
    /// The model wrote nothing, for the reason that its provider gave.
    #[error("the response holds no message ({})", .0.as_deref().unwrap_or("no reason is given"))]
    Empty(Option<String>),
    /// It has more parts than any model writes in one turn.
    #[error("the response has more than {MAX_ITEMS} calls or other parts")]
    TooLong,
}

/// What came of one response.
#[derive(Clone, Debug)]
pub struct Turn {
    /// What to append to the conversation: the model's own message, then the results of its calls.
    pub messages: Vec<Raw>,
    /// The calls, in order.
    pub calls: Vec<TurnCall>,
    /// Whether the model has finished. If not, append `messages` and ask it again: it made calls, or its turn was paused.
    pub done: bool,
    /// What the model said.
    pub text: String,
}

/// One call in a [`Turn`].
#[derive(Clone, Debug)]
pub struct TurnCall {
    /// Its id in the messages. Gemini may give none.
    pub id: Option<String>,
    /// The tool, by its name in the contract.
    pub tool: String,
    /// The arguments as the gate was given them.
    pub arguments: Text,
    /// What came of it.
    pub answer: Answer,
}

/// A call that a response asks for.
pub(crate) struct Proposed {
    call: WireCall,
    /// As the model wrote them, even if they are not JSON.
    pub arguments: Text,
    /// Why it may not run whatever its arguments: those of an unfinished call may still parse.
    pub refusal: Option<Verdict>,
}

impl Proposed {
    pub fn name(&self) -> &str {
        &self.call.name
    }

    pub fn id(&self) -> Option<String> {
        self.call.id.clone()
    }
}

/// A response, with its calls mended so that its provider will take it back.
pub(crate) struct Response {
    pub format: Format,
    pub calls: Vec<Proposed>,
    output: Output,
}

impl Response {
    pub fn parse(json: &Text) -> Result<Self, ResponseError> {
        let response = Object::parse(json).map_err(|_| ResponseError::Unrecognized)?;
        let read = |format: Format| Some((format, format.wire().output(&response)?));
        let (format, output) = Format::ALL.into_iter().find_map(read).ok_or(ResponseError::Unrecognized)?;
        let (wire, mut output) = (format.wire(), output?);
        if output.items.len() > MAX_ITEMS {
            return Err(ResponseError::TooLong);
        }

        let (mut calls, mut seen, mut ids) = (Vec::new(), HashSet::default(), HashSet::default());
        let mut following = output.items.clone().into_iter().skip(1);
        output.items.retain_mut(|raw| {
            let next = following.next();
            let Some((written, mut item)) = raw.as_object().and_then(|item| Some((wire.call(&item)?, item)))
            else {
                return true;
            };
            // The same id and the same words are one call, said twice.
            if written.id.is_some() && !seen.insert(written.clone()) {
                return false;
            }
            let refusal = foreign(&written)
                .or_else(|| output.stop.refusal(next.is_none()))
                .or_else(|| wire.is_unfinished(&item, next.as_ref()).then(Verdict::cut_off));
            let mut call = written.clone();
            // Providers refuse a conversation in which two calls share an id, or arguments are not an object.
            if call.id.as_ref().map_or(format != Format::Gemini, |id| !ids.insert(id.clone())) {
                call.id = Some(format!("call_{:016x}", rand::random::<u64>()));
            }
            if !Raw::parse(call.arguments.clone()).is_ok_and(|arguments| arguments.is_object()) {
                call.arguments = Raw::EMPTY_OBJECT.into_text();
            }
            if call != written {
                wire.amend(&mut item, &call);
                *raw = item.into();
            }
            calls.push(Proposed { call, arguments: written.arguments, refusal });
            true
        });
        Ok(Self { format, calls, output })
    }

    /// `calls` has what came of each of its own, in order.
    pub fn conclude(self, calls: Vec<TurnCall>) -> Turn {
        let wire = self.format.wire();
        let Output { message, items, text, stop } = self.output;
        let done = calls.is_empty() && stop != Stop::Paused;
        let results = self
            .calls
            .iter()
            .zip(&calls)
            .map(|(proposed, done)| Raw::of(&wire.result(&proposed.call, &done.answer)));
        Turn { messages: wire.messages(message, items, results.collect()), calls, done, text }
    }
}

/// The refusal of a call to another toolset's tool, which may have the same name as one of ours.
fn foreign(call: &WireCall) -> Option<Verdict> {
    let name = format!("{}.{}", call.toolset.as_ref()?, call.name);
    Some(UnknownTool { name, nearest: Vec::new() }.verdict())
}
