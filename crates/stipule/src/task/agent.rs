//! A task in an agent's own loop: the offer before a model's turn, and the calls after it.

use std::sync::Arc;

use futures_util::future::join_all;
use stipule_core::Occasion;
use stipule_core::dispatch::Force;
use stipule_core::recording::RecordedDecision;
use stipule_json::{Object, Text};

use crate::provider::{Exports, Proposed, Response, Stop};
use crate::recorder::Recorder;
use crate::{
    Answer, Event, Export, Format, Narrowing, Permit, Request, ResponseError, Routing, Step, StoreError,
    Task, Turn, TurnCall, UnknownTool, Verdict,
};

impl Task {
    /// The fields to add to the model's next request: `tools`, and what narrows them to those on offer.
    pub async fn offer_as(&self, format: Format, narrowing: Narrowing) -> Result<Object, StoreError> {
        let offered = self.offer().await?;
        Ok(self.gate.exports(format).fields(&self.session.caller, self.gate.now(), &offered, narrowing))
    }

    /// The names, as `format` shows them, of the tools on offer.
    pub async fn offered_names(&self, format: Format) -> Result<Vec<String>, StoreError> {
        let exports = self.gate.exports(format);
        Ok(self.offer().await?.iter().map(|plan| exports.shown_name(plan.name()).to_owned()).collect())
    }

    /// Every tool that this task's caller can ever be offered, and what `format` cannot say about them.
    pub fn export(&self, format: Format) -> Export {
        self.gate.exports(format).export(&self.session.caller, self.gate.now())
    }

    /// Binds a user's sentence to a call, if one of the contract's routes says how. Nothing is run.
    pub fn route(&self, sentence: &str) -> Routing {
        self.gate.catalog().route(sentence, &self.session.caller, self.gate.now())
    }

    /// Takes one call to its answer. `run` runs each permit and finishes it.
    pub async fn call<F: Future<Output = Step>>(
        &self,
        request: &Request<'_>,
        run: impl Fn(Permit) -> F,
    ) -> Answer {
        self.call_on(None, request, run).await
    }

    async fn call_on<F: Future<Output = Step>>(
        &self,
        occasion: Option<Occasion>,
        request: &Request<'_>,
        run: impl Fn(Permit) -> F,
    ) -> Answer {
        let mut step = match self.start(request, Force::Contract, occasion).await {
            Ok(step) => step,
            Err(unknown) => return Answer::saying(request.tool, unknown.verdict()),
        };
        loop {
            match step {
                Step::Answer(answer) => return answer,
                Step::Run(permit) => step = run(permit).await,
            }
        }
    }

    /// [`call`](Self::call), for a call that a model wrote after it was shown the tools in `format`.
    pub async fn call_as<F: Future<Output = Step>>(
        &self,
        format: Format,
        request: &Request<'_>,
        run: impl Fn(Permit) -> F,
    ) -> Answer {
        let exports = self.gate.exports(format);
        let (tool, arguments) = exports.restore(request.tool, request.arguments.clone());
        exports.reword(self.call_for_model(None, &Request { tool, arguments, key: request.key }, run).await)
    }

    /// The refusal of a call that a framework took out of a response, if the response did not end well.
    ///
    /// `stop_reason` is in any provider's words. `is_last` is whether the response ends with this call.
    pub fn refuse_unfinished(&self, tool: &str, stop_reason: &str, is_last: bool) -> Option<Answer> {
        Some(self.refuse_unsent(tool, Stop::of(stop_reason).refusal(is_last)?))
    }

    /// Takes every call in a provider's response to its answer. `response` is the JSON of the whole response.
    ///
    /// Calls run in the model's order, so that a write is judged after the read before it. Reads
    /// that stand next to each other and depend on nothing run together.
    pub async fn dispatch<F: Future<Output = Step>>(
        &self,
        response: impl Into<Text>,
        run: impl Fn(Permit) -> F,
    ) -> Result<Turn, ResponseError> {
        let text = response.into();
        let response = Response::parse(&text)?;
        let mut occasions = Occasion::all_in(&text);
        let exports = self.gate.exports(response.format);
        let stands_alone = |call: &Proposed| {
            let (tool, _) = exports.restore(call.name(), Text::new());
            exports.catalog.plan(tool).is_some_and(|plan| plan.stands_alone())
        };
        let waves: Vec<&[Proposed]> =
            response.calls.chunk_by(|a, b| stands_alone(a) && stands_alone(b)).collect();
        let mut calls = Vec::new();
        for wave in waves {
            let running: Vec<_> =
                wave.iter().map(|call| self.answer(&exports, call, occasions.next(), &run)).collect();
            calls.extend(join_all(running).await);
        }
        Ok(response.conclude(calls))
    }

    async fn answer<F: Future<Output = Step>>(
        &self,
        exports: &Arc<Exports>,
        call: &Proposed,
        occasion: Option<Occasion>,
        run: &impl Fn(Permit) -> F,
    ) -> TurnCall {
        let (tool, arguments) = exports.restore(call.name(), call.arguments.clone());
        let answer = match &call.refusal {
            Some(verdict) => self.refuse_unsent(tool, verdict.clone()),
            None => self.call_for_model(occasion, &Request::new(tool, arguments.clone()), run).await,
        };
        TurnCall { id: call.id(), tool: tool.to_owned(), arguments, answer: exports.reword(answer) }
    }

    /// A model that guesses the name of a tool that is only for an app's interface is told that there is none.
    async fn call_for_model<F: Future<Output = Step>>(
        &self,
        occasion: Option<Occasion>,
        request: &Request<'_>,
        run: impl Fn(Permit) -> F,
    ) -> Answer {
        if self.gate.catalog().is_kept_from_model(request.tool) {
            let unknown = UnknownTool { name: request.tool.to_owned(), nearest: Vec::new() };
            return self.refuse_unsent(request.tool, unknown.verdict());
        }
        self.call_on(occasion, request, run).await
    }

    fn refuse_unsent(&self, tool: &str, verdict: Verdict) -> Answer {
        let tool = format!("{tool:.128}");
        let mut entries = vec![self.session.entry(Event::Refused, &tool).with_verdict(&verdict)];
        if self.gate.catalog().contract().file.record {
            let recorder = Recorder::new(&self.session, &Request::new(&tool, ""), Force::Contract);
            entries.push(recorder.decided(RecordedDecision::Prevented(Box::new(verdict.clone()))));
        }
        self.gate.note(entries);
        Answer::saying(&tool, verdict)
    }
}
