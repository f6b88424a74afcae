//! Legacy clients' sessions. Many clients never end theirs, so the idlest make room for new ones.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use stipule::Caller;

use crate::front::Session;

const MAX_SESSIONS: usize = 20_000;
const MAX_IDLE: Duration = Duration::from_secs(24 * 60 * 60);

struct Open {
    session: Arc<Session>,
    /// The id of the only caller who may use it.
    owner: String,
    used: Instant,
}

impl Open {
    /// One that something else holds has a request or a stream open.
    fn is_busy(&self) -> bool {
        Arc::strong_count(&self.session) > 1
    }
}

#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<Box<[u8]>, Open>>);

impl Sessions {
    pub fn open(&self, session: Arc<Session>, caller: &Caller) -> String {
        let id = format!("{:032x}", rand::random::<u128>());
        let mut sessions = self.0.lock();
        if sessions.len() >= MAX_SESSIONS {
            make_room(&mut sessions);
        }
        sessions
            .insert(id.as_bytes().into(), Open { session, owner: caller.id.clone(), used: Instant::now() });
        id
    }

    pub fn get(&self, id: &[u8], caller: &Caller) -> Option<Arc<Session>> {
        let (mut sessions, now) = (self.0.lock(), Instant::now());
        let open = sessions
            .get_mut(id)
            .filter(|open| open.owner == caller.id && (now - open.used < MAX_IDLE || open.is_busy()))?;
        open.used = now;
        Some(Arc::clone(&open.session))
    }

    pub fn close(&self, id: &[u8], caller: &Caller) -> Option<()> {
        self.get(id, caller)?.requests.cancel_all();
        self.0.lock().remove(id).map(drop)
    }
}

/// Ends the idlest sessions of the caller who has most, so that one caller cannot push out the others.
fn make_room(sessions: &mut HashMap<Box<[u8]>, Open>) {
    let mut by_owner = HashMap::<&str, Vec<Instant>>::default();
    sessions.values().for_each(|open| by_owner.entry(&open.owner).or_default().push(open.used));
    let Some((owner, mut used)) = by_owner.into_iter().max_by_key(|(_, used)| used.len()) else { return };
    let (owner, tenth) = (owner.to_owned(), used.len() / 10);
    let last_to_go = *used.select_nth_unstable(tenth).1;
    sessions.retain(|_, open| {
        open.is_busy() || (open.used.elapsed() < MAX_IDLE && (open.owner != owner || open.used > last_to_go))
    });
}
