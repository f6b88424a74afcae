//! `tools/call`: the gateway's loop between the gate and a server.

mod mirrors;
mod outcome;
use std::pin::pin;
use std::sync::Arc;

use stipule::{Answer, Outcome, Permit, Plan, Stage, Status, Step, Task, UnknownTool};
use stipule_json::{Object, Raw};
use stipule_mcp::{Client, Peer, Reply, Request, Revision, RpcError};
use tokio::time::{sleep, timeout};

use self::outcome::{Ran, read_failure, read_reply};
use crate::consent::{Consent, Consents};
use crate::gateway::{Gateway, StartError};
use crate::isolation::UpstreamHandle;
use crate::origin::Origin;
use crate::telemetry;

/// How a call ends for its client.
enum Ending {
    Judged(Answer),
    /// The server's own reply must pass as it is, as a question or a protocol error must.
    Verbatim(Reply),
}

impl Gateway {
    /// One call from no client in particular.
    pub async fn call(
        self: &Arc<Self>,
        tool: &str,
        arguments: Raw,
        key: Option<String>,
    ) -> Result<Reply, StartError> {
        self.ready_alone().await?;
        let (peer, _events) =
            Peer::new(Arc::new(Client::new(Revision::NEWEST_LEGACY, Object::new(), None)), "");
        let mut request =
            Request::new("tools/call", Object::new().with("name", tool).with("arguments", arguments));
        Ok(self.call_tool(&mut request, &Origin { idempotency_key: key, ..Origin::default() }, &peer).await)
    }

    /// Runs what a permit of this gateway's gate allows, for no client.
    pub async fn run_permit(self: &Arc<Self>, permit: Permit) -> Step {
        let send = |permit: &Permit| {
            let mut request = Request::new("tools/call", Object::new().with("arguments", Raw::EMPTY_OBJECT));
            self.address(permit, &mut request);
            telemetry::pass_on(&opentelemetry::Context::current(), &mut request.meta);
            let gateway = Arc::clone(self);
            let plan = Arc::clone(permit.plan());
            let caller = permit.caller().cloned().unwrap_or_default();
            async move {
                match gateway.send(&plan, &caller.id, &request, None).await {
                    (Outcome::Suspended, _) => Outcome::impossible(
                        "its server wants to ask a question, and there is no client to ask",
                    ),
                    (outcome, _) => outcome,
                }
            }
        };
        permit.run(send).await
    }

    pub(crate) async fn call_tool(
        self: &Arc<Self>,
        request: &mut Request,
        origin: &Origin,
        peer: &Peer,
    ) -> Reply {
        let name = tool_name(&request.params)?;
        let arguments = request.params.get("arguments").cloned().unwrap_or(Raw::EMPTY_OBJECT);
        // A result that came later, through `tasks/result`, would go unchecked.
        request.params.remove("task");
        self.await_tools().await?;
        self.prepare_call(&name, self.caller(origin)).await;
        if origin.mirrors_arguments {
            self.check_mirrors(&name, &arguments, request)?;
        }
        let task = self.task(&request.meta, origin)?;
        let key = origin.key(&request.meta)?;
        let call = stipule::Request { tool: &name, arguments: arguments.into_text(), key: key.as_deref() };

        let observation = self.observe(&name, &mut request.meta, origin.trace.as_ref());
        let mut consents = Consents::take_from(&mut request.params);
        let answer = loop {
            let step = match task.begin(&call).await {
                Ok(step) => step,
                Err(_) => Box::pin(self.begin_afresh(&task, &call)).await.map_err(|unknown| {
                    observation.end(Status::NotFound, Stage::Selection);
                    self.check_listed().err().unwrap_or_else(|| RpcError::invalid_params(unknown))
                })?,
            };
            let answer = match self.drive(step, request, peer).await {
                Ending::Judged(answer) => answer,
                Ending::Verbatim(original) => {
                    return original.inspect_err(|_| observation.end(Status::ToolError, Stage::Result));
                }
            };
            let Some(consent) = Consent::for_answer(self, &answer, peer) else { break answer };
            match Box::pin(consent.obtain(self, &task, &mut consents, request)).await {
                Ok(true) => {}
                Ok(false) => break answer,
                Err(input_required) => return Ok(input_required),
            }
        };
        observation.end(answer.status(), answer.stage());
        Ok(answer.result.0)
    }

    /// The tool may be newer than the list.
    async fn begin_afresh(
        self: &Arc<Self>,
        task: &Task,
        call: &stipule::Request<'_>,
    ) -> Result<Step, UnknownTool> {
        let before = self.gate.catalog();
        self.refetch().await;
        if Arc::ptr_eq(&before, &self.gate.catalog()) {
            Err(before.unknown(call.tool, task.caller(), self.gate.now()))
        } else {
            task.begin(call).await
        }
    }

    /// Runs permits until there are no more.
    async fn drive(self: &Arc<Self>, mut step: Step, request: &mut Request, peer: &Peer) -> Ending {
        let mut original = None;
        loop {
            (step, original) = match step {
                Step::Answer(answer) => {
                    return original
                        .filter(|_| answer.verdict.is_none())
                        .map_or(Ending::Judged(answer), Ending::Verbatim);
                }
                Step::Run(permit) if permit.is_inquiry() => (Box::pin(self.run_permit(permit)).await, None),
                Step::Run(permit) if permit.must_finish() => {
                    Box::pin(self.see_through(permit, request, peer)).await
                }
                Step::Run(permit) => self.run(permit, request, peer).await,
            };
        }
    }

    async fn run(&self, permit: Permit, request: &mut Request, peer: &Peer) -> (Step, Option<Reply>) {
        if !permit.delay().is_zero() {
            Box::pin(sleep(permit.delay())).await;
        }
        self.address(&permit, request);
        let (outcome, original) = {
            let mut sending = pin!(self.send(permit.plan(), &peer.caller, request, Some(peer)));
            let watched = async {
                tokio::select! {
                    biased;
                    ran = &mut sending => return ran,
                    // A legacy client that disconnects has not cancelled, so the call goes on.
                    () = peer.gone(), if peer.client.revision < Revision::MODERN => permit.abandon(),
                }
                sending.await
            };
            match permit.plan().timeout() {
                Some(limit) => {
                    timeout(limit, watched).await.unwrap_or_else(|_| (Permit::timed_out(limit), None))
                }
                None => watched.await,
            }
        };
        (permit.finish(outcome).await, original)
    }

    async fn see_through(
        self: &Arc<Self>,
        permit: Permit,
        request: &Request,
        peer: &Peer,
    ) -> (Step, Option<Reply>) {
        if !permit.delay().is_zero() {
            Box::pin(sleep(permit.delay())).await;
        }
        let (gateway, mut request, peer) = (Arc::clone(self), request.clone(), peer.clone());
        self.address(&permit, &mut request);
        let plan = Arc::clone(permit.plan());
        let watched = peer.clone();
        let gone = async move { watched.gone().await };
        let work = async move { gateway.send(&plan, &peer.caller, &request, Some(&peer)).await };
        let (step, original) = permit.see_through_for(gone, work).await;
        (step, original.flatten())
    }

    /// Points the request at what the permit allows.
    fn address(&self, permit: &Permit, request: &mut Request) {
        if request.params.str("name").as_deref() != Some(permit.tool()) {
            request.params.set("name", permit.tool());
        }
        // Arguments that were left out stay left out.
        if request.params.get("arguments").unwrap_or(&Raw::EMPTY_OBJECT) != permit.arguments() {
            request.params.set("arguments", permit.arguments().clone());
        }
        self.set_mirrors(permit, request);
    }

    async fn send(&self, plan: &Plan, caller: &str, request: &Request, peer: Option<&Peer>) -> Ran {
        let upstream = match self.upstream_for(plan.server(), caller) {
            Some(Ok(upstream)) => upstream,
            Some(Err(failure)) => return (read_failure(failure), None),
            None => return (Outcome::no_implementation(), None),
        };
        let _running = match &upstream {
            UpstreamHandle::Shared(_) => None,
            UpstreamHandle::Own(instance) => match Box::pin(self.clear_to_send(plan, instance)).await {
                Ok(running) => Some(running),
                Err(failure) => return (read_failure(failure), None),
            },
        };
        match upstream.request(request, peer).await {
            Ok(reply) => read_reply(reply),
            Err(failure) => (read_failure(failure), None),
        }
    }
}

fn tool_name(params: &Object) -> Result<stipule_json::Text, RpcError> {
    // Go's JSON library ignores case, so a server built on it would read `Arguments` where the gate read `arguments`.
    let is_twin = |key: &str| {
        !matches!(key, "name" | "arguments") && matches!(&*key.to_uppercase(), "NAME" | "ARGUMENTS")
    };
    if let Some((key, _)) = params.iter().find(|(key, _)| is_twin(key)) {
        return Err(RpcError::invalid_params(format_args!("`{key}` must be in lower case")));
    }
    params
        .get("name")
        .cloned()
        .and_then(Raw::into_string)
        .ok_or_else(|| RpcError::invalid_params("`name` must be the name of a tool"))
}
