//! SQLite's files are deleted or replaced while they are open.

#![cfg(unix)]

use std::path::{Path, PathBuf};

use super::*;

fn file(folder: &Path, suffix: &str) -> PathBuf {
    folder.join(format!("test-{:.16}.sqlite{suffix}", blake3::hash(b"test").to_hex()))
}

async fn write(store: &Store, key: &str, value: u64) {
    let journal = vec![Entry { tool: key.to_owned(), ..Entry::default() }];
    store.commit(Batch { journal, ..putting([put(key, value)]) }).await.unwrap().unwrap();
}

/// The rows and the journal, as a new process finds them.
async fn contents(folder: &Path) -> (Vec<String>, Vec<String>) {
    let store = Store::sqlite(folder, "test");
    let mut rows = Vec::new();
    for key in keys_under(&store, "k", usize::MAX).await {
        rows.push(format!("{key}={}", get(&store, &key).await.unwrap().value));
    }
    (rows, store.journal(0, 100).await.unwrap().into_iter().map(|(_, entry)| entry.tool).collect())
}

#[tokio::test]
async fn whichever_files_are_deleted_two_stores_go_on_sharing_everything() {
    let all = ["", "-wal", "-shm", "-epoch"];
    for chosen in 1..16 {
        let folder = tempfile::tempdir().unwrap();
        let [one, other] = [(); 2].map(|()| Store::sqlite(folder.path(), "test"));
        write(&one, "k1", 1).await;
        write(&other, "k2", 2).await;
        let before = epoch(&one).await;
        for (_, suffix) in all.iter().enumerate().filter(|(bit, _)| chosen >> bit & 1 == 1) {
            std::fs::remove_file(file(folder.path(), suffix)).unwrap();
        }
        one.flush().await;
        one.commit(Batch { delete: vec!["k1".to_owned()], ..Batch::default() }).await.unwrap();
        write(&other, "k3", 3).await;
        write(&one, "k4", 4).await;
        let (rows, journal) = contents(folder.path()).await;
        assert_eq!(rows, ["k2=2", "k3=3", "k4=4"], "{chosen:04b}");
        assert_eq!(journal, ["k1", "k2", "k3", "k4"], "{chosen:04b}");
        assert_eq!(keys_under(&other, "k", 9).await, ["k2", "k3", "k4"]);
        assert!(chosen == 8 || epoch(&one).await != before);
    }
}

#[tokio::test]
async fn a_commit_that_meets_a_deleted_file_is_checked_against_the_new_one() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("state");
    let earlier = Store::sqlite(&folder, "test");
    write(&earlier, "k1", 1).await;
    write(&earlier, "k2", 1).await;
    std::fs::remove_dir_all(&folder).unwrap();
    let later = Store::sqlite(&folder, "test");
    write(&later, "k2", 2).await;
    write(&later, "k3", 2).await;

    let claim = Batch { expect: vec![("k3".to_owned(), 0)], ..putting([put("k3", 1)]) };
    assert_eq!(earlier.commit(claim).await.unwrap(), None);
    let (rows, journal) = contents(&folder).await;
    assert_eq!(rows, ["k1=1", "k2=2", "k3=2"]);
    assert_eq!(journal, ["k1", "k2", "k2", "k3"]);
}

#[tokio::test]
async fn a_backup_moved_into_place_gains_what_was_written_since() {
    let folder = tempfile::tempdir().unwrap();
    let backup = folder.path().join("backup");
    let store = Store::sqlite(folder.path(), "test");
    write(&store, "k1", 1).await;
    let original = rusqlite::Connection::open(file(folder.path(), "")).unwrap();
    original.execute("VACUUM INTO ?", [backup.to_str()]).unwrap();
    write(&store, "k1", 2).await;
    std::fs::rename(backup, file(folder.path(), "")).unwrap();

    write(&store, "k2", 3).await;
    let (rows, journal) = contents(folder.path()).await;
    assert_eq!(rows, ["k1=2", "k2=3"]);
    assert_eq!(journal, ["k1", "k1", "k2"]);
}

#[tokio::test]
async fn nothing_is_read_or_forgotten_while_the_folder_cannot_be_made() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("state");
    let store = Store::sqlite(&folder, "test");
    write(&store, "k1", 1).await;
    let before = epoch(&store).await;
    std::fs::remove_dir_all(&folder).unwrap();
    std::fs::write(&folder, "in the way").unwrap();
    assert!(store.commit(putting([put("k2", 2)])).await.is_err());
    store.new_epoch();
    assert!(store.check().await.is_err());

    std::fs::remove_file(&folder).unwrap();
    assert_ne!(epoch(&store).await, before);
    assert_eq!(contents(&folder).await.0, ["k1=1"]);
}

/// Moves everything from the log into the database, and gives that file's contents.
fn checkpoint(folder: &Path) -> Vec<u8> {
    let connection = rusqlite::Connection::open(file(folder, "")).unwrap();
    connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    drop(connection);
    std::fs::read(file(folder, "")).unwrap()
}

#[tokio::test]
async fn a_database_that_is_overwritten_in_place_is_closed_to_every_process() {
    for is_emptied in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::sqlite(folder.path(), "test");
        write(&store, "k1", 1).await;
        let backup = checkpoint(folder.path());
        write(&store, "k2", 2).await;
        checkpoint(folder.path());
        // A tick fills the writer's cache, which must not hide the change.
        tokio::time::sleep(std::time::Duration::from_millis(400)).await;
        let mut database = std::fs::File::options().write(true).open(file(folder.path(), "")).unwrap();
        if is_emptied {
            database.set_len(0).unwrap();
        } else {
            std::io::Write::write_all(&mut database, &backup).unwrap();
        }
        let noticed = async {
            while !store.check().await.is_err_and(|error| error.to_string().contains("overwritten")) {
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(std::time::Duration::from_secs(20), noticed).await.unwrap();
        for store in [store.clone(), Store::sqlite(folder.path(), "test")] {
            let refusal = store.commit(putting([put("k2", 3)])).await.unwrap_err();
            assert!(refusal.to_string().contains("overwritten"), "{refusal}");
        }
    }
}
