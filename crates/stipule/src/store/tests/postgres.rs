//! Faults and settings that only PostgreSQL has.

use std::time::Duration;

use super::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_crash_ends_the_epoch() {
    let (url, _) = own_schema().await;
    let before = epoch(&Store::postgres(&url, "test").unwrap()).await;
    let restart = std::env::var("STIPULE_TEST_POSTGRES_RESTART").unwrap();
    assert!(std::process::Command::new("sh").args(["-c", &restart]).status().unwrap().success());
    let after = epoch(&Store::postgres(&url, "test").unwrap()).await;
    assert_ne!(after, before);
    assert_eq!(epoch(&Store::postgres(&url, "test").unwrap()).await, after);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_epoch_that_cannot_be_stored_stops_reads_and_is_retried() {
    let (url, client) = own_schema().await;
    let [one, other] = [(); 2].map(|()| Store::postgres(&url, "test").unwrap());
    let before = epoch(&one).await;
    assert_eq!(epoch(&other).await, before);
    client
        .batch_execute("ALTER TABLE stipule_epochs ADD CONSTRAINT stuck CHECK (false) NOT VALID")
        .await
        .unwrap();
    one.new_epoch();
    assert!(one.check().await.is_err());
    client.batch_execute("ALTER TABLE stipule_epochs DROP CONSTRAINT stuck").await.unwrap();
    let changed = async { while epoch(&other).await == before {} };
    tokio::time::timeout(Duration::from_secs(20), changed).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_epoch_that_is_owed_outlives_its_process_and_is_paid_once() {
    let (url, client) = own_schema().await;
    let open = |name| Store::postgres(&url, name).unwrap();
    let ended = open("test");
    let before = epoch(&ended).await;
    let unrelated = epoch(&open("unrelated")).await;
    let jam = "ALTER TABLE stipule_epochs ADD CONSTRAINT stuck CHECK (false) NOT VALID";
    client.batch_execute(jam).await.unwrap();
    ended.new_epoch();
    assert!(ended.check().await.is_err());
    drop(ended);
    // An attempt that is under way must fail before the table is freed.
    tokio::time::sleep(Duration::from_millis(500)).await;
    client.batch_execute("ALTER TABLE stipule_epochs DROP CONSTRAINT stuck").await.unwrap();

    assert_eq!(epoch(&open("unrelated")).await, unrelated);
    let after = epoch(&open("test")).await;
    assert_ne!(after, before);
    assert_eq!(epoch(&open("test")).await, after);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn dropped_tables_are_made_again_and_no_space_gets_anothers_rows() {
    let (url, client) = own_schema().await;
    let [first, second] = ["first", "second"].map(|name| Store::postgres(&url, name).unwrap());
    let before = epoch(&first).await;
    let drop = "DROP TABLE stipule_format, stipule_spaces, stipule_rows, stipule_journal";
    client.batch_execute(drop).await.unwrap();
    second.commit(putting([put("a", 2)])).await.unwrap();
    assert_eq!(get(&first, "a").await, None);
    assert_ne!(epoch(&first).await, before);

    client.batch_execute("DELETE FROM stipule_spaces WHERE name = 'first'").await.unwrap();
    assert!(first.commit(putting([put("a", 1)])).await.unwrap().is_some());
    assert_eq!(get(&second, "a").await.unwrap().value.json(), "2");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn commits_race_safely_where_the_default_isolation_is_stricter() {
    let (url, _) = own_schema().await;
    let url = format!("{url}%20-c%20default_transaction_isolation%3Dserializable");
    racing_increments_are_never_lost([(); 2].map(|()| Store::postgres(&url, "test").unwrap()).into()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_database_that_takes_no_more_rows_is_not_writable_until_it_does() {
    let (url, client) = own_schema().await;
    let store = Store::postgres(&url, "test").unwrap();
    store.check().await.unwrap();
    client.batch_execute("ALTER TABLE stipule_rows ADD CONSTRAINT no_room CHECK (false)").await.unwrap();
    assert!(store.commit(putting([put("a", 1)])).await.is_err());
    assert!(store.check_writable().await.is_err());
    client.batch_execute("ALTER TABLE stipule_rows DROP CONSTRAINT no_room").await.unwrap();
    tokio::time::sleep(Duration::from_millis(1100)).await;
    store.check_writable().await.unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_store_works_while_the_runtime_that_first_used_it_is_stalled() {
    let url = std::env::var("STIPULE_TEST_POSTGRES").unwrap();
    let store = Store::postgres(&url, &rand::random::<u64>().to_string()).unwrap();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let use_it = async |value| {
        store.commit(putting([put("a", value)])).await.unwrap();
        store.journal(0, 1).await.unwrap();
        get(&store, "a").await.unwrap().value.decode::<u64>()
    };
    // Nothing on this runtime runs once `block_on` has returned.
    let stalled = runtime();
    stalled.block_on(use_it(1));
    let later = runtime().block_on(async { tokio::time::timeout(Duration::from_secs(4), use_it(2)).await });
    assert_eq!(later, Ok(Some(2)));
}
