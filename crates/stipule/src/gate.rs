use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use foldhash::HashMap;
use parking_lot::Mutex;
use stipule_core::state::{Session, Txn};
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;

use crate::abandoned::Abandoned;
use crate::driver::{Driver, Guess};
use crate::inherited::Inherited;
use crate::leases::Leases;
use crate::provider::Exports;
use crate::turns::Turns;
use crate::{
    Caller, Catalog, Clock, Contract, DecideError, Decided, Diagnostics, Entry, Event, Format, Lock,
    OpenWrite, Proposal, Receipt, ResolveError, ServerTools, Store, StoreError, Task, TaskId, Time,
};

/// A contract in force. Clones share everything.
#[derive(Clone)]
pub struct Gate(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub catalog: ArcSwap<Catalog>,
    pub driver: Driver,
    pub upkeep: OnceLock<()>,
    pub running: Running,
    pub inherited: Inherited,
    /// Where each server is, by its name.
    entries: Mutex<HashMap<String, String>>,
    exports: Mutex<HashMap<Format, Arc<Exports>>>,
    lock: Option<Lock>,
    outcomes: Arc<[String]>,
    steered: bool,
    pub is_replaying: bool,
}

/// What a gate knows of the calls in this process. The gate that succeeds it shares this.
#[derive(Clone, Default)]
pub(crate) struct Running {
    pub abandoned: Arc<Abandoned>,
    pub turns: Arc<Turns>,
    /// Whether the only client may have gone.
    pub is_deserted: Arc<AtomicBool>,
    /// Wakes the calls that wait their turn, when a write here ends.
    pub write_ended: Arc<Notify>,
    /// Writes that are running or being recorded.
    pub writes: TaskTracker,
}

/// The settings of a [`Gate`].
pub struct GateBuilder {
    contract: Arc<Contract>,
    store: Store,
    clock: Clock,
    lock: Option<Lock>,
    outcomes: Vec<String>,
    steered: bool,
    is_replaying: bool,
    earlier: Option<Gate>,
}

impl GateBuilder {
    /// Takes the time from `clock`.
    #[must_use]
    pub fn clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// Shows a model only the definitions in `lock`, whatever the servers say later.
    #[must_use]
    pub fn lock(self, lock: impl Into<Option<Lock>>) -> Self {
        Self { lock: lock.into(), ..self }
    }

    /// The outcomes of every task that has not been given its own.
    #[must_use]
    pub fn outcomes(self, outcomes: Vec<String>) -> Self {
        Self { outcomes, ..self }
    }

    /// Heeds [`Task::set_outcomes`] called by any process, at the cost of a read for every call.
    #[must_use]
    pub fn steered(self) -> Self {
        Self { steered: true, ..self }
    }

    /// For calls that have already happened. One that would wait for a running write is `UNAVAILABLE` at once,
    /// and none is warned of an abandoned twin, which only the process that ran it knew of.
    #[must_use]
    pub fn replaying(self) -> Self {
        Self { is_replaying: true, ..self }
    }

    /// Takes over from a gate on the same state, whose running writes this one then waits for too.
    #[must_use]
    pub fn succeeding(self, earlier: &Gate) -> Self {
        Self { earlier: Some(earlier.clone()), ..self }
    }

    /// A gate with no tools, until they are [`define`](Gate::define)d.
    pub fn build(self) -> Gate {
        let inherited = |Gate(earlier)| (earlier.running.clone(), Arc::clone(&earlier.driver.leases));
        let (running, leases): (Running, Arc<Leases>) = self.earlier.map(inherited).unwrap_or_default();
        Gate(Arc::new(Shared {
            catalog: ArcSwap::from_pointee(Catalog::empty(self.contract)),
            driver: Driver { store: self.store, clock: self.clock, leases },
            upkeep: OnceLock::new(),
            running,
            inherited: Inherited::default(),
            entries: Mutex::default(),
            exports: Mutex::default(),
            lock: self.lock,
            outcomes: self.outcomes.into(),
            steered: self.steered,
            is_replaying: self.is_replaying,
        }))
    }
}

impl Gate {
    /// Starts on a gate that enforces `contract` and keeps its state in `store`.
    pub fn builder(contract: impl Into<Arc<Contract>>, store: Store) -> GateBuilder {
        GateBuilder {
            contract: contract.into(),
            store,
            clock: Clock::default(),
            lock: None,
            outcomes: Vec::new(),
            steered: false,
            is_replaying: false,
            earlier: None,
        }
    }

    /// Says where a server is, before its tools are [`define`](Self::define)d: any text that changes with
    /// its address or credentials. Only a digest is stored. Facts count only for the entry that gave them,
    /// and a write that went to another entry is not called done.
    pub fn set_entry(&self, server: &str, entry: String) {
        self.0.entries.lock().insert(server.to_owned(), entry);
    }

    /// Sets the tools. If the contract does not fit them, the tools concerned refuse every call.
    /// Running calls settle under the tools that they began with.
    pub fn define(&self, servers: &[ServerTools]) -> Result<(), Diagnostics> {
        let before = self.catalog();
        let (catalog, mistakes) = match &self.0.lock {
            Some(lock) => Catalog::compile_locked(Arc::clone(before.contract()), lock, servers),
            None => Catalog::compile(Arc::clone(before.contract()), servers),
        };
        let entries = self.0.entries.lock().clone();
        let catalog = catalog.with_entries(|server| entries.get(server).map(String::as_str));
        let news = catalog.drift().iter().filter(|drift| !before.drift().contains(drift)).cloned();
        self.note(
            news.map(|drift| Entry {
                event: Event::Drift,
                tool: drift.tool,
                detail: Some(drift.reason),
                ..Entry::default()
            })
            .collect(),
        );
        self.install(Arc::new(catalog));
        mistakes
    }

    /// Puts a catalog that is already compiled in force.
    pub fn install(&self, catalog: Arc<Catalog>) {
        self.journal_counts(&self.0.catalog.swap(catalog));
        self.0.inherited.forget();
    }

    /// The tools in force.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.0.catalog.load_full()
    }

    /// The lock that it holds the servers to, if it has one.
    pub fn lock(&self) -> Option<&Lock> {
        self.0.lock.as_ref()
    }

    /// Where its state is.
    pub fn store(&self) -> &Store {
        &self.0.driver.store
    }

    /// The time by its clock.
    pub fn now(&self) -> Time {
        self.0.driver.clock.now()
    }

    /// One caller's task. It costs nothing until it is used, and any handle with the same ids is the same task.
    pub fn task(&self, caller: impl Into<Arc<Caller>>, id: TaskId) -> Task {
        Task::new(self.clone(), Session::new(caller.into(), id, Arc::clone(&self.0.outcomes), self.0.steered))
    }

    /// A task that has never been used, for a program with only one caller.
    pub fn new_task(&self) -> Task {
        self.task(Caller::default(), TaskId::fresh(rand::random()))
    }

    /// The tools in force, in one provider's format.
    pub(crate) fn exports(&self, format: Format) -> Arc<Exports> {
        let catalog = self.catalog();
        let known =
            self.0.exports.lock().get(&format).filter(|known| Arc::ptr_eq(&known.catalog, &catalog)).cloned();
        known.unwrap_or_else(|| {
            let exports = Arc::new(Exports::new(catalog, format));
            self.0.exports.lock().insert(format, Arc::clone(&exports));
            exports
        })
    }

    /// The calls that wait for a person, oldest first.
    pub async fn proposals(&self) -> Result<Vec<Proposal>, StoreError> {
        self.transact(Proposal::waiting).await
    }

    /// Approves or denies a proposal. `by` says who did, for the journal.
    pub async fn decide(
        &self,
        proposal: &str,
        decision: Decided,
        by: &str,
    ) -> Result<Result<Proposal, DecideError>, StoreError> {
        self.transact(|txn| Proposal::decide(txn, proposal, decision, by)).await
    }

    /// The writes that are running or unknown, oldest first.
    pub async fn open_writes(&self) -> Result<Vec<OpenWrite>, StoreError> {
        self.transact(OpenWrite::all).await
    }

    /// Settles a write whose outcome is unknown. `by` says who did, for the journal. Before it calls
    /// another machine's write not done, it may wait ten seconds to see that it is no longer running.
    pub async fn resolve(
        &self,
        receipt: &Receipt,
        done: bool,
        by: &str,
    ) -> Result<Result<OpenWrite, ResolveError>, StoreError> {
        let wait = |txn: &mut Txn<'_>| OpenWrite::wait_before_resolving(txn, receipt);
        if !done && let Some(wait) = self.transact(wait).await? {
            tokio::time::sleep(wait).await;
        }
        self.transact(|txn| OpenWrite::resolve(txn, receipt, done, by)).await
    }

    /// Adds entries to the journal, stamped with the time.
    pub fn note(&self, mut entries: Vec<Entry>) {
        entries.iter_mut().for_each(|entry| entry.at = self.now());
        self.0.driver.store.note(entries);
    }

    /// Says that no caller can be trusted to hear its answer any more, as when a client's pipe has closed.
    /// A write that ends from now on is recognised in any task.
    pub fn abandon_all(&self) {
        self.0.running.is_deserted.store(true, Relaxed);
    }

    /// Waits until no write is running.
    pub async fn drain(&self) {
        self.0.running.writes.close();
        self.0.running.writes.wait().await;
    }

    /// Writes out the counts, and waits until the journal has everything so far.
    pub async fn flush(&self) {
        self.journal_counts(&self.catalog());
        self.0.driver.store.flush().await;
    }

    pub(crate) async fn transact<T>(&self, decide: impl Fn(&mut Txn<'_>) -> T) -> Result<T, StoreError> {
        self.0.driver.transact(Guess::Nothing, decide).await.map(|committed| committed.decision)
    }
}
