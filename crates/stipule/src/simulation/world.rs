//! One schedule: gateways on two machines, agents at work, and everything that goes wrong meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Sabotage;
use super::agent::{Job, Scenario};
use super::deployment::{Deployment, Deployments};
use super::disk::{Connection, Disk};
use super::machine::{Life, Machine};
use super::network::Flight;
use super::server::{Knowledge, ORDERS, Servers};
use crate::{Clock, Gate, Store};

const GATEWAYS: usize = 3;
const AGENTS: usize = 3;

/// A gateway process, as it stands after its latest reload.
#[derive(Clone)]
pub(super) struct Gateway {
    pub gate: Gate,
    pub deployment: Deployment,
    pub life: Arc<Life>,
}

#[derive(Default)]
pub(super) struct State {
    pub servers: Servers,
    pub in_flight: Vec<Flight>,
    pub knowledge: BTreeMap<String, [Knowledge; ORDERS]>,
    pub approved: BTreeSet<String>,
    gateways: Vec<Gateway>,
    report: Report,
}

#[derive(Default)]
pub(super) struct Report {
    pub violation: Option<String>,
    /// The kinds of thing that happened.
    pub events: BTreeSet<String>,
    /// Everything that did, if `STIPULE_TRACE` is set.
    pub trace: Vec<String>,
}

pub(super) struct World {
    deployments: Deployments,
    machines: [Arc<Machine>; 2],
    disk: Arc<Disk>,
    state: Mutex<State>,
    /// Set for the end of a schedule, when nothing goes wrong any more and every job must get done.
    is_calm: AtomicBool,
    /// Whether faults that take a lease to clear can happen. Without them, calls overlap more.
    pub has_slow_faults: bool,
    is_traced: bool,
    began: Instant,
}

impl World {
    pub fn new(deployments: Deployments, store: Store, sabotage: Option<Sabotage>) -> Arc<Self> {
        let world = Self {
            machines: [1, 2].map(|id| Machine::new(id, sabotage == Some(Sabotage::TrustTheTimeOfDay))),
            deployments,
            disk: Disk::new(store, sabotage),
            state: Mutex::default(),
            is_calm: AtomicBool::new(false),
            has_slow_faults: fastrand::u8(..3) == 0,
            is_traced: std::env::var_os("STIPULE_TRACE").is_some(),
            began: Instant::now(),
        };
        let gateways =
            (0..GATEWAYS).map(|index| world.start(index, world.deployments.first(), None)).collect();
        world.state().gateways = gateways;
        Arc::new(world)
    }

    pub async fn play(self: Arc<Self>) -> Report {
        let scenario = Scenario::any();
        let mut agents = JoinSet::new();
        for number in 0..AGENTS {
            agents.spawn(Arc::clone(&self).work(scenario, number));
        }
        let jobs: Vec<Option<Job>> = tokio::select! {
            biased;
            jobs = agents.join_all() => jobs,
            () = self.go_wrong() => Vec::new(),
            () = self.keep_operating() => Vec::new(),
        };

        self.is_calm.store(true, Relaxed);
        self.disk.is_down.store(false, Relaxed);
        self.disk.is_flaky.store(false, Relaxed);
        while !self.state().in_flight.is_empty() {
            sleep(Duration::from_secs(1)).await;
        }
        for job in jobs.into_iter().flatten() {
            self.finish(job).await;
        }
        if self.disk.has_had_conflict.load(Relaxed) {
            self.note("conflict");
        }
        let state = &mut *self.state();
        state.gateways.clear();
        state.report.events.append(&mut state.servers.events);
        std::mem::take(&mut state.report)
    }

    /// Starts a gateway process, or reloads one.
    fn start(&self, index: usize, deployment: Deployment, earlier: Option<&Gateway>) -> Gateway {
        let life = earlier.map_or_else(Arc::default, |earlier| Arc::clone(&earlier.life));
        let connect = || Store::simulated(Connection::new(&self.disk, &life));
        let store = earlier.map_or_else(connect, |earlier| earlier.gate.store().clone());
        let builder = Gate::builder(Arc::clone(deployment.catalog.contract()), store)
            .clock(Clock::of(Arc::clone(&self.machines[index / 2])));
        let gate =
            earlier.into_iter().fold(builder, |builder, earlier| builder.succeeding(&earlier.gate)).build();
        gate.install(Arc::clone(&deployment.catalog));
        Gateway { gate, deployment, life }
    }

    async fn go_wrong(&self) {
        let mut outage = None;
        for _ in 0..12 {
            let longest = if fastrand::u8(..3) == 0 { 4000 } else { 100 };
            sleep(Duration::from_millis(fastrand::u64(..longest))).await;
            let index = fastrand::usize(..GATEWAYS);
            match fastrand::u8(..24) {
                0..6 => self.reload(index),
                6..9 if self.has_slow_faults => self.crash(index),
                9 if self.has_slow_faults && self.disk.can_lose_power() => {
                    (0..GATEWAYS).for_each(|index| self.crash(index));
                    self.disk.lose_power();
                    self.trace(|| "the power is cut".to_owned());
                }
                10..14 => {
                    let seconds = fastrand::choice([120, 120, 3600, -120]).unwrap();
                    self.machines[index / 2].jump(seconds);
                    self.trace(|| format!("the clock of machine {} jumps {seconds} s", index / 2));
                }
                14..16 if outage.is_none() => outage = Some(self.begin_outage()),
                _ => self.state().servers.drift(),
            }
        }
        std::future::pending().await
    }

    fn reload(&self, index: usize) {
        let earlier = self.state().gateways[index].clone();
        let gateway = self.start(index, self.deployments.any(), Some(&earlier));
        self.trace(|| {
            format!(
                "gateway {index} reloads: {:?} on {}",
                gateway.deployment.release, gateway.deployment.server
            )
        });
        self.state().gateways[index] = gateway;
    }

    /// What the gateway has sent is still on its way.
    fn crash(&self, index: usize) {
        let earlier = self.state().gateways[index].clone();
        earlier.life.end();
        self.trace(|| format!("gateway {index} crashes"));
        let gateway = self.start(index, earlier.deployment, None);
        self.state().gateways[index] = gateway;
    }

    fn begin_outage(&self) -> tokio::task::JoinHandle<()> {
        let length = Duration::from_millis(
            fastrand::choice([30, 300, if self.has_slow_faults { 16_000 } else { 100 }]).unwrap(),
        );
        self.trace(|| format!("the store is down for {length:?}"));
        let disk = Arc::clone(&self.disk);
        disk.is_down.store(true, Relaxed);
        tokio::spawn(async move {
            sleep(length).await;
            disk.is_down.store(false, Relaxed);
        })
    }

    async fn keep_operating(&self) {
        loop {
            let longest = (self.began.elapsed().as_millis() as u64).clamp(200, 10_000);
            sleep(Duration::from_millis(fastrand::u64(..longest))).await;
            let gateway = self.any_gateway();
            gateway.life.ended.run_until_cancelled(self.operate(&gateway.gate)).await;
        }
    }

    pub fn any_gateway(&self) -> Gateway {
        self.state().gateways[fastrand::usize(..GATEWAYS)].clone()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn is_calm(&self) -> bool {
        self.is_calm.load(Relaxed)
    }

    pub fn note(&self, event: impl Into<String>) {
        self.state().report.events.insert(event.into());
    }

    pub fn violate(&self, violation: String) {
        self.trace(|| violation.clone());
        self.state().report.violation.get_or_insert(violation);
    }

    pub fn trace(&self, line: impl FnOnce() -> String) {
        if self.is_traced {
            let line = format!("{:>6} ms  {}", self.began.elapsed().as_millis(), line());
            self.state().report.trace.push(line);
        }
    }
}
