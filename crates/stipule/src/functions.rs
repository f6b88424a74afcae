//! Typed functions as tools.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{Definition, Failure, Outcome, Permit, Raw, ServerTools, Status, Step, ToolResult};

type Function = Arc<dyn Fn(Raw) -> BoxFuture<'static, Outcome> + Send + Sync>;

/// Functions that a gate's permits run.
///
/// ```
/// use stipule::{Contract, Functions, Gate, Request, Status, Store, ToolError};
///
/// /// Get an order.
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct GetOrder {
///     order_id: String,
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let functions = Functions::default().with("get_order", |args: GetOrder| async move {
///     if args.order_id == "O1" { Ok(80) } else { Err(ToolError::not_found("no such order").in_field("order_id")) }
/// });
/// let gate = Gate::builder(Contract::default(), Store::memory()).build();
/// gate.define(&[functions.tools()])?;
///
/// let request = Request::new("get_order", r#"{"order_id": "O9"}"#);
/// let answer = gate.new_task().call(&request, |permit| functions.run(permit)).await;
/// assert_eq!(answer.status(), Status::NotFound);
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct Functions(IndexMap<String, (Definition, Function)>);

impl Functions {
    /// The name of the server that functions belong to, for its `defaults` and in a lock.
    pub const SERVER: &str = "functions";

    /// Adds a tool. Its schema is that of `A`, and its description is the doc comment of `A`.
    #[must_use]
    pub fn with<A, R, F>(mut self, name: &str, function: impl Fn(A) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
        F: Future<Output = Result<R, ToolError>> + Send + 'static,
    {
        let function = Arc::new(function);
        let run = move |arguments: Raw| {
            let function = Arc::clone(&function);
            let work = async move {
                let running =
                    function(serde_json::from_str(arguments.json()).map_err(ToolError::invalid_argument)?);
                let json = serde_json::to_string(&running.await?)?;
                Ok(Outcome::Answered(ToolResult::from_value(Raw::stored(json))))
            };
            let ended = |ended: Result<Result<Outcome, ToolError>, _>| match ended {
                Ok(result) => result.unwrap_or_else(|error| *error.0),
                Err(_) => Outcome::Crashed("it panicked".to_owned()),
            };
            AssertUnwindSafe(work).catch_unwind().map(ended).boxed()
        };
        self.0.extend(
            define::<A>(name).map(|definition| (name.to_owned(), (definition, Arc::new(run) as Function))),
        );
        self
    }

    /// Their definitions, for [`Gate::define`](crate::Gate::define).
    pub fn tools(&self) -> ServerTools {
        ServerTools::new(Self::SERVER, self.0.values().map(|(definition, _)| definition.clone()).collect())
    }

    /// Whether the permit is for one of them.
    pub fn has(&self, permit: &Permit) -> bool {
        self.0.contains_key(permit.tool())
    }

    /// Runs the function that `permit` is for, within the contract's time limit.
    pub async fn run(&self, permit: Permit) -> Step {
        match self.0.get(permit.tool()) {
            Some((_, function)) => permit.run(|permit| function(permit.arguments().clone())).await,
            None => permit.finish(Outcome::no_implementation()).await,
        }
    }
}

fn define<A: JsonSchema>(name: &str) -> Option<Definition> {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.meta_schema = None);
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    schema.remove("title");
    let description = schema.remove("description").unwrap_or_else(|| "".into());
    Definition::new(json!({"name": name, "description": description, "inputSchema": schema}))
}

/// Why a function failed.
///
/// The constructors say that nothing was done, and why, in words for the model. Any other error,
/// brought in by `?`, is `INTERNAL` to the model and leaves a write's outcome unknown. Its message
/// goes to the `tracing` log alone.
#[derive(Debug)]
pub struct ToolError(Box<Outcome>);

impl ToolError {
    /// An error with any status.
    pub fn new(status: Status, message: impl ToString) -> Self {
        let failure = Failure { status, message: message.to_string(), field: None, retry_after: None };
        Self(Box::new(Outcome::Failed(failure)))
    }

    /// What an argument names does not exist.
    pub fn not_found(message: impl ToString) -> Self {
        Self::new(Status::NotFound, message)
    }

    /// An argument is wrong.
    pub fn invalid_argument(message: impl ToString) -> Self {
        Self::new(Status::InvalidArgument, message)
    }

    /// There have been too many calls. Another may succeed after `wait`.
    pub fn rate_limited(message: impl ToString, wait: Duration) -> Self {
        Self::new(Status::RateLimited, message)
            .amended(|failure| failure.retry_after = Some(wait.as_secs_f64()))
    }

    /// Names the argument at fault.
    #[must_use]
    pub fn in_field(self, name: &str) -> Self {
        self.amended(|failure| failure.field = Some(name.to_owned()))
    }

    fn amended(mut self, amend: impl FnOnce(&mut Failure)) -> Self {
        if let Outcome::Failed(failure) = &mut *self.0 {
            amend(failure);
        }
        self
    }
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        tracing::error!("a tool failed: {error}");
        // The message may quote an argument, which the journal must not have.
        Self(Box::new(Outcome::Crashed(format!("it failed with {}", std::any::type_name::<E>()))))
    }
}
