//! Keeps a shared legacy server's questions attributable.
//!
//! On stdio, such a server does not say which call a question belongs to, so the router passes one
//! on only while every open call is from one client. To make that the usual case, a call that may
//! ask gets the server to itself for a moment: from when it is sent, or answered, until it asks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use stipule_json::Text;
use tokio::sync::{OwnedMutexGuard, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};
use tokio::time::{sleep, timeout};

use super::Failure;

/// The longest that other clients are held up, each time.
const MOMENT: Duration = Duration::from_secs(1);
/// How long a call that is known to ask waits for another client to finish answering.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_HABITS: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
enum Habit {
    Untried,
    Quiet,
    Asks,
}

#[derive(Default)]
pub(super) struct Turns {
    needed: AtomicBool,
    habits: Mutex<HashMap<String, Habit>>,
    asker: Arc<tokio::sync::Mutex<()>>,
    floor: Arc<RwLock<()>>,
}

/// Held while a call is open.
pub(super) enum Turn {
    Free,
    Shared { _floor: OwnedRwLockReadGuard<()> },
    Solo(Arc<Solo>),
}

pub(super) struct Solo {
    floor: Arc<RwLock<()>>,
    held_floor: Mutex<Option<OwnedRwLockWriteGuard<()>>>,
    asker: Mutex<Option<OwnedMutexGuard<()>>>,
    asks: AtomicBool,
}

impl Turns {
    pub fn begin_taking(&self) {
        self.needed.store(true, Relaxed);
    }

    /// `subject` is given if the call's client can be asked.
    pub async fn take(&self, subject: Option<&Text>) -> Result<Turn, Failure> {
        if !self.needed.load(Relaxed) {
            return Ok(Turn::Free);
        }
        if let Some(subject) = subject.filter(|subject| self.may_ask(subject))
            && let Some(solo) = Box::pin(self.solo(subject)).await?
        {
            return Ok(Turn::Solo(solo));
        }
        Ok(Turn::Shared { _floor: Arc::clone(&self.floor).read_owned().await })
    }

    async fn solo(&self, subject: &Text) -> Result<Option<Arc<Solo>>, Failure> {
        let mut asker = std::pin::pin!(Arc::clone(&self.asker).lock_owned());
        let asker = match timeout(MOMENT, &mut asker).await {
            Ok(asker) => asker,
            Err(_) if self.habit(subject) != Habit::Asks => return Ok(None),
            Err(_) => timeout(PATIENCE, asker)
                .await
                .map_err(|_| Failure::unreachable("it is waiting for another client's answer"))?,
        };
        let habit = self.habit(subject);
        if habit == Habit::Quiet {
            return Ok(None);
        }
        let solo = Arc::new(Solo {
            floor: Arc::clone(&self.floor),
            held_floor: Mutex::new(None),
            asker: Mutex::new(Some(asker)),
            asks: AtomicBool::new(habit == Habit::Asks),
        });
        solo.take_floor().await;
        Ok(Some(solo))
    }

    pub fn may_ask(&self, subject: &str) -> bool {
        self.needed.load(Relaxed) && self.habit(subject) != Habit::Quiet
    }

    fn habit(&self, subject: &str) -> Habit {
        self.habits.lock().get(subject).copied().unwrap_or(Habit::Untried)
    }

    /// A question came, with no parent named, during these calls.
    pub fn heard_question<'a>(&self, subjects: impl Iterator<Item = &'a Text>) {
        self.begin_taking();
        let subjects: foldhash::HashSet<&Text> = subjects.collect();
        let mut habits = self.habits.lock();
        for subject in &subjects {
            match habits.get(&***subject) {
                _ if subjects.len() == 1 => _ = habits.insert(subject.to_string(), Habit::Asks),
                Some(Habit::Quiet) => _ = habits.remove(&***subject),
                _ => {}
            }
        }
    }

    /// A call that had the server to itself has been answered.
    pub fn finished_solo(&self, subject: &str) {
        let mut habits = self.habits.lock();
        if habits.len() >= MAX_HABITS {
            habits.retain(|_, habit| *habit == Habit::Asks);
        }
        habits.entry(subject.to_owned()).or_insert(Habit::Quiet);
    }
}

impl Solo {
    async fn take_floor(self: &Arc<Self>) {
        let floor = timeout(MOMENT, Arc::clone(&self.floor).write_owned()).await.ok();
        *self.held_floor.lock() = floor;
        let solo = Arc::downgrade(self);
        tokio::spawn(async move {
            sleep(MOMENT).await;
            if let Some(solo) = solo.upgrade() {
                solo.held_floor.lock().take();
                solo.asker.lock().take_if(|_| !solo.asks.load(Relaxed));
            }
        });
    }

    /// Lets other calls run while the client thinks, then clears the way for a further question.
    pub async fn while_asking<T>(self: &Arc<Self>, answer: impl Future<Output = T>) -> T {
        self.asks.store(true, Relaxed);
        self.held_floor.lock().take();
        let answer = answer.await;
        self.take_floor().await;
        answer
    }
}
