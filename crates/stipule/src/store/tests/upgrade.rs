//! State in format 1, made with that format's own SQL.

use super::*;

/// Spaces and digits that encoding it again would change.
const VALUE: &str = r#"{"amount": 1.50}"#;

/// Opens the state from many handles at once, and finds what was in it.
async fn assert_upgraded(open: impl Fn() -> Store) {
    let stores: Vec<Store> = (0..8).map(|_| open()).collect();
    for row in futures_util::future::join_all(stores.iter().map(|store| get(store, "k"))).await {
        assert_eq!(
            row,
            Some(Row { value: Raw::stored(VALUE.to_owned()), version: 7, expires: Some(Time(9)) })
        );
    }
    let batch = Batch { expect: vec![("k".to_owned(), 7)], ..putting([put("new", 1)]) };
    assert!(stores[0].commit(batch).await.unwrap().unwrap() > 7);
}

#[tokio::test]
async fn sqlite_keeps_its_rows_and_shuts_out_the_earlier_release() {
    let folder = tempfile::tempdir().unwrap();
    let file = format!("test-{:.16}.sqlite", blake3::hash(b"test").to_hex());
    let earlier = rusqlite::Connection::open(folder.path().join(file)).unwrap();
    earlier.execute_batch(include_str!("sqlite-1.sql")).unwrap();
    earlier.execute("INSERT INTO rows VALUES (x'6b', 7, 9, ?)", [VALUE]).unwrap();
    earlier.execute("INSERT INTO journal VALUES (3, 1, ?)", [VALUE]).unwrap();
    let mut commit = earlier.prepare("UPDATE clock SET version = version + 7").unwrap();
    commit.execute([]).unwrap();

    let listed = crate::States::open(folder.path().to_str()).unwrap().list().await.unwrap();
    assert_eq!(get(&listed[0], "k").await.unwrap().version, 7);
    assert!(earlier.prepare("SELECT * FROM clock").is_ok(), "a listing upgrades nothing");

    assert_upgraded(|| Store::sqlite(folder.path(), "test")).await;
    assert!(commit.execute([]).unwrap_err().to_string().contains("no such table"));
    let entry = earlier.query_row("SELECT entry FROM journal WHERE number = 3", [], |row| row.get(0));
    assert_eq!(entry, Ok(VALUE.to_owned()));
}

#[cfg(unix)]
#[tokio::test]
async fn the_state_of_a_contract_with_no_name_is_found_through_a_link_to_its_real_path() {
    let folder = tempfile::tempdir().unwrap();
    let real = folder.path().canonicalize().unwrap().join("real.yaml");
    let link = folder.path().join("link.yaml");
    std::fs::write(&real, "version: 1").unwrap();
    std::os::unix::fs::symlink(&real, &link).unwrap();
    // Format 1 used the real path as the name.
    let by_name = Store::sqlite(folder.path(), real.to_str().unwrap());
    by_name.commit(putting([put("k", 1)])).await.unwrap();

    let states = crate::States::open(folder.path().to_str()).unwrap();
    assert_eq!(get(&states.of_file(&link).unwrap(), "k").await.unwrap().value.json(), "1");
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_keeps_its_rows_and_shuts_out_the_earlier_release() {
    let (url, earlier) = own_schema().await;
    earlier.batch_execute(include_str!("postgres-1.sql")).await.unwrap();
    earlier.batch_execute("INSERT INTO stipule_spaces VALUES (DEFAULT, 'test', 6, 3)").await.unwrap();
    earlier.execute("INSERT INTO stipule_rows VALUES (1, 'k', 7, 9, $1)", &[&VALUE]).await.unwrap();
    earlier.execute("INSERT INTO stipule_journal VALUES (1, 3, 1, $1)", &[&VALUE]).await.unwrap();
    let commit = format!("SELECT stipule_commit(1, 1, true{})", ", '{}'".repeat(13));
    let commit = earlier.prepare(&commit).await.unwrap();
    earlier.execute(&commit, &[]).await.unwrap();

    assert_upgraded(|| Store::postgres(&url, "test").unwrap()).await;
    let refusal = earlier.execute(&commit, &[]).await.unwrap_err();
    assert_eq!(refusal.code(), Some(&tokio_postgres::error::SqlState::UNDEFINED_FUNCTION));
    let entry = earlier.query_one("SELECT entry FROM stipule_journal WHERE number = 3", &[]).await.unwrap();
    assert_eq!(entry.get::<_, &str>(0), VALUE);
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn neither_a_listing_nor_reading_a_journal_upgrades_postgres() {
    let (url, earlier) = own_schema().await;
    earlier.batch_execute(include_str!("postgres-1.sql")).await.unwrap();
    earlier.batch_execute("INSERT INTO stipule_spaces VALUES (DEFAULT, 'test', 6, 3)").await.unwrap();
    let entry = Raw::of(&Entry::default()).to_string();
    earlier.execute("INSERT INTO stipule_journal VALUES (1, 3, 1, $1)", &[&entry]).await.unwrap();

    let states = crate::States::open(Some(&url)).unwrap();
    let listed = states.list().await.unwrap().remove(0);
    let named = states.named("test");
    for store in [&listed, &named] {
        assert_eq!(store.journal(0, 9).await.unwrap().len(), 1);
    }
    let refusals =
        [listed.check().await.unwrap_err(), listed.commit(putting([put("k", 1)])).await.unwrap_err()];
    for refusal in refusals {
        assert!(refusal.to_string().contains("upgrade the gateways first"), "{refusal}");
    }
    let commit = format!("SELECT stipule_commit(1, 1, true{})", ", '{}'".repeat(13));
    earlier.batch_execute(&commit).await.unwrap();

    named.check().await.unwrap();
    listed.check().await.unwrap();
}
