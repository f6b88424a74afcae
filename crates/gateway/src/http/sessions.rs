//! Legacy clients' sessions. Many clients never end theirs, so the idlest make room for new ones.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::front::Session;

const MAX_SESSIONS: usize = 20_000;
const MAX_IDLE: Duration = Duration::from_secs(24 * 60 * 60);

type Id = Box<[u8]>;
type LastUsed = Instant;

#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<Id, (Arc<Session>, LastUsed)>>);

impl Sessions {
    pub fn open(&self, session: Arc<Session>) -> String {
        let (id, now) = (format!("{:032x}", rand::random::<u128>()), Instant::now());
        let mut sessions = self.0.lock();
        if sessions.len() >= MAX_SESSIONS {
            let mut used: Vec<Instant> = sessions.values().map(|(_, used)| *used).collect();
            let oldest_kept = *used.select_nth_unstable(MAX_SESSIONS / 10).1;
            // One that something else holds has a request or a stream open.
            sessions.retain(|_, (session, used)| *used > oldest_kept || Arc::strong_count(session) > 1);
        }
        sessions.insert(id.as_bytes().into(), (session, now));
        id
    }

    pub fn get(&self, id: &[u8]) -> Option<Arc<Session>> {
        let (mut sessions, now) = (self.0.lock(), Instant::now());
        let (session, used) = sessions
            .get_mut(id)
            .filter(|(session, used)| now - *used < MAX_IDLE || Arc::strong_count(session) > 1)?;
        *used = now;
        Some(Arc::clone(session))
    }

    pub fn close(&self, id: &[u8]) -> Option<()> {
        let (session, _) = self.0.lock().remove(id)?;
        session.requests.cancel_all();
        Some(())
    }
}
