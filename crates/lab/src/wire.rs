//! A request for each API, and what a response says besides its calls.

use serde_json::{Value, json};
use stipule::{Format, Object, Raw};

use crate::file::{Api, Arm, Thinking};
use crate::trace::Usage;

impl Api {
    pub(crate) fn format(self) -> Format {
        match self {
            Self::Openai => Format::OpenAi,
            Self::OpenaiResponses => Format::OpenAiResponses,
            Self::Anthropic => Format::Anthropic,
        }
    }

    /// The provider's own address, the path below any address, and the usual variable for the key.
    pub(crate) fn home(self) -> [&'static str; 3] {
        match self {
            Self::Openai => ["https://api.openai.com/v1", "/chat/completions", "OPENAI_API_KEY"],
            Self::OpenaiResponses => ["https://api.openai.com/v1", "/responses", "OPENAI_API_KEY"],
            Self::Anthropic => ["https://api.anthropic.com", "/v1/messages", "ANTHROPIC_API_KEY"],
        }
    }

    pub(crate) fn usage(self, response: &Value) -> Option<Usage> {
        let count = |path: &str| response.get("usage")?.pointer(path)?.as_u64();
        let (input, output) = if self == Self::Openai {
            ("prompt_tokens", "completion_tokens")
        } else {
            ("input_tokens", "output_tokens")
        };
        let (own_input, cache_write) =
            (count(&format!("/{input}"))?, count("/cache_creation_input_tokens").unwrap_or(0));
        // Anthropic leaves cached input out of its count, and OpenAI counts it in.
        let apart = count("/cache_read_input_tokens").filter(|_| self == Self::Anthropic);
        let all_input = own_input.saturating_add(apart.unwrap_or(0)).saturating_add(cache_write);
        Some(Usage {
            input: all_input,
            cache_read: apart.or_else(|| count(&format!("/{input}_details/cached_tokens"))).unwrap_or(0),
            cache_write,
            // Some providers count thinking in the total alone.
            output: count(&format!("/{output}"))?
                .max(count("/total_tokens").unwrap_or(0).saturating_sub(all_input)),
            thinking: ["reasoning_tokens", "thinking_tokens"]
                .iter()
                .find_map(|name| count(&format!("/{output}_details/{name}"))),
        })
    }

    pub(crate) fn thinking(self, response: &Value) -> String {
        fn list<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
            value.get(key).and_then(Value::as_array).into_iter().flatten()
        }
        let parts: Vec<Option<&Value>> = match self {
            Self::Openai => {
                let field =
                    |name| response.pointer("/choices/0/message")?.get(name).filter(|text| text.is_string());
                vec![field("reasoning_content").or_else(|| field("reasoning"))]
            }
            Self::OpenaiResponses => {
                let items = list(response, "output")
                    .filter(|item| item.get("type").is_some_and(|kind| kind == "reasoning"));
                items
                    .flat_map(|item| list(item, "summary").chain(list(item, "content")))
                    .map(|part| part.get("text"))
                    .collect()
            }
            Self::Anthropic => list(response, "content").map(|block| block.get("thinking")).collect(),
        };
        parts.into_iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>().join("\n\n")
    }
}

/// Whether a response with a good status says that the provider gave up, rather than that the model stopped.
pub(crate) fn is_providers_failure(response: &Value) -> bool {
    let says = |at: &str, words: &[&str]| {
        response.pointer(at).and_then(Value::as_str).is_some_and(|word| words.contains(&word))
    };
    ["/error", "/choices/0/error"].iter().any(|at| response.pointer(at).is_some_and(|error| !error.is_null()))
        || says(
            "/choices/0/finish_reason",
            &["error", "abort", "insufficient_system_resource", "network_error"],
        )
        || says("/status", &["failed", "cancelled", "queued", "in_progress"])
}

pub(crate) fn user_message(text: &str) -> Raw {
    Raw::of(&json!({"role": "user", "content": text}))
}

impl Arm {
    /// `offer` has the tool fields.
    pub(crate) fn request(&self, system: Option<&str>, messages: &[Raw], offer: Object) -> Raw {
        let (limit, effort) = (Some(json!(self.max_tokens)), self.effort.as_ref());
        let prompt = system
            .filter(|_| self.api == Api::Openai)
            .map(|text| Raw::of(&json!({"role": "system", "content": text})));
        let (key, fields) = match self.api {
            Api::Openai => {
                // OpenAI has renamed the limit, and many servers that copy it know only the old name.
                let name = if self.url.is_none() { "max_completion_tokens" } else { "max_tokens" };
                ("messages", vec![(name, limit), ("reasoning_effort", effort.map(|effort| json!(effort)))])
            }
            Api::OpenaiResponses => {
                let reasoning = effort.map(|effort| json!({"effort": effort, "summary": "auto"}));
                (
                    "input",
                    vec![
                        ("max_output_tokens", limit),
                        ("instructions", system.map(Value::from)),
                        ("reasoning", reasoning),
                    ],
                )
            }
            Api::Anthropic => {
                let thinking = self.thinking.map(|thinking| match thinking {
                    Thinking::Switch(true) => json!({"type": "adaptive", "display": "summarized"}),
                    Thinking::Switch(false) => json!({"type": "disabled"}),
                    Thinking::Tokens(tokens) => json!({"type": "enabled", "budget_tokens": tokens}),
                });
                let config = effort.map(|effort| json!({"effort": effort}));
                (
                    "messages",
                    vec![
                        ("max_tokens", limit),
                        ("system", system.map(Value::from)),
                        ("thinking", thinking),
                        ("output_config", config),
                    ],
                )
            }
        };
        let mut request =
            offer.with("model", &*self.model).with(key, Raw::array(prompt.iter().chain(messages)));
        let set = fields.iter().filter_map(|(name, value)| Some((*name, value.as_ref()?)));
        for (name, value) in set.chain(self.extra.iter().map(|(name, value)| (name.as_str(), value))) {
            request.insert(name.into(), Raw::of(value));
        }
        request.into()
    }
}
