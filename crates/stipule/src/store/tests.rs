//! One suite for every store. The PostgreSQL cases need `--ignored`, and the variables that .ci/run sets.

mod lost_files;
#[cfg(feature = "postgres")]
mod postgres;
mod released;
mod upgrade;

use stipule_core::state::{Batch, Put, Query, Row, Scan};
use stipule_json::Raw;

use super::{FORMAT, Store, StoreError};
use crate::{Entry, Time};

/// Two handles on one state, as two processes would have.
type Pair = (Store, Store);

fn put(key: &str, value: u64) -> Put {
    Put { key: key.to_owned(), value: Raw::of(&value), expires: None }
}

fn putting(puts: impl IntoIterator<Item = Put>) -> Batch {
    Batch { put: puts.into_iter().collect(), durable: true, ..Batch::default() }
}

async fn get(store: &Store, key: &str) -> Option<Row> {
    store.read(Query { keys: vec![key.to_owned()], scans: vec![] }).await.unwrap().rows.remove(key).unwrap()
}

async fn keys_under(store: &Store, prefix: &str, limit: usize) -> Vec<String> {
    let scan = Scan::under(prefix, limit);
    let mut snapshot = store.read(Query { keys: vec![], scans: vec![scan.clone()] }).await.unwrap();
    snapshot.scans.remove(&scan).unwrap().into_iter().map(|(key, _)| key).collect()
}

async fn a_commit_is_all_or_nothing((one, other): Pair) {
    let absent = vec![("a".to_owned(), 0)];
    let version =
        one.commit(Batch { expect: absent.clone(), ..putting([put("a", 0), put("a", 1)]) }).await.unwrap();
    assert_eq!(version, Some(get(&other, "a").await.unwrap().version));
    let late =
        Batch { expect: absent, journal: vec![Entry::default()], ..putting([put("a", 2), put("b", 2)]) };
    assert_eq!(other.commit(late).await.unwrap(), None);
    assert_eq!(get(&other, "a").await.unwrap().value.json(), "1");
    assert_eq!(get(&other, "b").await, None);
    assert!(other.journal(0, 10).await.unwrap().is_empty());
}

async fn versions_rise_past_the_clock((one, other): Pair) {
    one.commit(putting([put("a", 1)])).await.unwrap();
    let clock = other.read(Query::default()).await.unwrap().clock.unwrap();
    assert!(get(&other, "a").await.unwrap().version <= clock);
    one.commit(putting([put("b", 1)])).await.unwrap();
    assert!(get(&other, "b").await.unwrap().version > clock);
}

async fn ranges_are_ordered_and_owners_take_theirs_along((one, other): Pair) {
    one.commit(putting(["t/", "t/é\0'", "t/b", "t/a", "t0", "t"].map(|key| put(key, 0)))).await.unwrap();
    assert_eq!(keys_under(&other, "t/", usize::MAX).await, ["t/", "t/a", "t/b", "t/é\0'"]);
    assert_eq!(keys_under(&other, "t/", 2).await, ["t/", "t/a"]);
    one.commit(Batch { delete: vec!["t".to_owned()], ..Batch::default() }).await.unwrap();
    assert_eq!(keys_under(&other, "t", usize::MAX).await.len(), 5);
    one.commit(Batch { delete: vec!["t/".to_owned()], ..putting([put("t/new", 0)]) }).await.unwrap();
    assert_eq!(keys_under(&other, "t", usize::MAX).await, ["t/new", "t0"]);
}

async fn racing_increments_are_never_lost((one, other): Pair) {
    let mut racers = tokio::task::JoinSet::new();
    for store in [one.clone(), other].into_iter().cycle().take(8) {
        racers.spawn(async move {
            for _ in 0..10 {
                loop {
                    let (version, count) = get(&store, "n")
                        .await
                        .map_or((0, 0), |row| (row.version, row.value.decode().unwrap()));
                    if store
                        .commit(Batch {
                            expect: vec![("n".to_owned(), version)],
                            ..putting([put("n", count + 1)])
                        })
                        .await
                        .unwrap()
                        .is_some()
                    {
                        break;
                    }
                }
            }
        });
    }
    racers.join_all().await;
    assert_eq!(get(&one, "n").await.unwrap().value.json(), "80");
}

async fn a_sweep_gets_round_the_table_and_takes_only_the_expired((one, other): Pair) {
    let rows = (0..12_000)
        .map(|n| Put { expires: (n % 3000 != 0).then_some(Time(5)), ..put(&format!("k{n:05}"), n) });
    one.commit(putting(rows.chain([Put { expires: Some(Time(11)), ..put("k_later", 0) }]))).await.unwrap();
    other.check().await.unwrap();
    for _ in 0..2 {
        other.sweep(Time(10)).await.unwrap();
    }
    assert_eq!(keys_under(&one, "k", usize::MAX).await, ["k00000", "k03000", "k06000", "k09000", "k_later"]);
}

async fn the_journal_keeps_its_order((one, other): Pair) {
    let entry = |tool: &str| Entry { tool: tool.to_owned(), ..Entry::default() };
    one.append(vec![entry("a"), entry("b\0")]);
    one.append(vec![entry("c")]);
    one.flush().await;
    let first = other.journal(0, 2).await.unwrap();
    let rest = other.journal(first[1].0, 10).await.unwrap();
    assert_eq!(
        first.iter().chain(&rest).map(|(_, entry)| &*entry.tool).collect::<Vec<_>>(),
        ["a", "b\0", "c"]
    );
}

async fn epoch(store: &Store) -> u64 {
    store.read(Query::default()).await.unwrap().epoch
}

async fn the_epoch_is_shared_and_changes_only_when_it_is_ended((one, other): Pair) {
    let mut seen = vec![epoch(&one).await];
    one.commit(putting([put("a", 1)])).await.unwrap();
    assert_eq!(epoch(&other).await, seen[0]);
    for _ in 0..20 {
        one.new_epoch();
        let next = epoch(&one).await;
        assert!(!seen.contains(&next));
        assert_eq!(epoch(&other).await, next);
        seen.push(next);
    }
}

macro_rules! suite {
    ($($case:ident),*) => {$(
        mod $case {
            use super::Store;

            #[tokio::test]
            async fn memory() {
                let store = Store::memory();
                super::$case((store.clone(), store)).await;
            }

            #[tokio::test]
            async fn sqlite() {
                let folder = tempfile::tempdir().unwrap();
                super::$case((Store::sqlite(folder.path(), "test"), Store::sqlite(folder.path(), "test"))).await;
            }

            #[cfg(feature = "postgres")]
            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn postgres() {
                let (url, name) = (std::env::var("STIPULE_TEST_POSTGRES").unwrap(), rand::random::<u64>().to_string());
                super::$case((Store::postgres(&url, &name).unwrap(), Store::postgres(&url, &name).unwrap())).await;
            }

            #[cfg(feature = "postgres")]
            #[tokio::test]
            #[ignore = "needs PgBouncer"]
            async fn pgbouncer() {
                for url in std::env::var("STIPULE_TEST_PGBOUNCER").unwrap().split(' ') {
                    let name = rand::random::<u64>().to_string();
                    super::$case((Store::postgres(url, &name).unwrap(), Store::postgres(url, &name).unwrap())).await;
                }
            }
        }
    )*};
}

suite!(
    a_commit_is_all_or_nothing,
    versions_rise_past_the_clock,
    ranges_are_ordered_and_owners_take_theirs_along,
    racing_increments_are_never_lost,
    a_sweep_gets_round_the_table_and_takes_only_the_expired,
    the_journal_keeps_its_order,
    the_epoch_is_shared_and_changes_only_when_it_is_ended
);

#[tokio::test]
async fn a_newer_sqlite_file_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    Store::sqlite(folder.path(), "test").check().await.unwrap();
    let files = std::fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().path());
    let file = files
        .into_iter()
        .find(|path| path.extension().is_some_and(|extension| extension == "sqlite"))
        .unwrap();

    let later = tempfile::tempdir().unwrap();
    let file = later.path().join(file.file_name().unwrap());
    rusqlite::Connection::open(&file).unwrap().pragma_update(None, "user_version", FORMAT + 1).unwrap();
    let before = std::fs::read(&file).unwrap();
    let store = Store::sqlite(later.path(), "test");
    assert!(matches!(store.commit(putting([put("a", 1)])).await, Err(StoreError::NewerFormat(3))));
    assert!(matches!(store.check().await, Err(StoreError::NewerFormat(3))));
    assert_eq!(std::fs::read(&file).unwrap(), before);
}

/// The URL of an empty schema, and a client that is in it.
#[cfg(feature = "postgres")]
async fn own_schema() -> (String, tokio_postgres::Client) {
    let url = std::env::var("STIPULE_TEST_POSTGRES").unwrap();
    let schema = format!("test_{}", rand::random::<u32>());
    let url = format!("{}?options=-c%20search_path%3D{schema}", url.split('?').next().unwrap());
    let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client.batch_execute(&format!("CREATE SCHEMA {schema}")).await.unwrap();
    (url, client)
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_newer_postgres_database_is_refused_untouched() {
    let (url, client) = own_schema().await;
    client.batch_execute("CREATE TABLE stipule_format AS SELECT 3 AS version").await.unwrap();
    let store = Store::postgres(&url, "test").unwrap();
    assert!(matches!(store.commit(putting([put("a", 1)])).await, Err(StoreError::NewerFormat(3))));
    let tables =
        client.query("SELECT FROM pg_tables WHERE schemaname = current_schema()", &[]).await.unwrap();
    assert_eq!(tables.len(), 1);
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_postgres_certificate_must_be_trusted_and_name_the_host() {
    let url = std::env::var("STIPULE_TEST_POSTGRES").unwrap();
    let (untrusted, _) = url.split_once("&sslrootcert").unwrap();
    for url in [untrusted, &url.replace("localhost", "127.0.0.1")] {
        let error = Store::postgres(url, "test").unwrap().check().await.unwrap_err();
        assert!(error.to_string().contains("certificate"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn gates_that_each_live_briefly_still_sweep_their_store() {
    let store = Store::memory();
    store.commit(putting([Put { expires: Some(Time(5)), ..put("k", 0) }])).await.unwrap();
    for _ in 0..5 {
        let gate = crate::Gate::builder(crate::Contract::default(), store.clone()).build();
        gate.start_upkeep();
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    }
    assert_eq!(keys_under(&store, "k", 1).await, [""; 0]);
}
