//! Backups, readers beside the writer, and loads in parts.

use std::ops::Range;
use std::path::Path;
use std::thread;

use keel::{BackupOptions, Batch, Columns, ErrorKind, Query, Runtime, RuntimeBuilder};
use keel::{RuntimeOptions, Spine, SpineOptions};

type Plain = (u64, u64, u64, i64);

fn at(store: impl AsRef<Path>) -> RuntimeBuilder {
    Runtime::builder(&RuntimeOptions { store: Some(store.as_ref().into()), ..Default::default() })
}

fn rows(runtime: &Runtime) -> Spine<Plain> {
    runtime.spine(&SpineOptions { name: Some("rows".into()), ..Default::default() }).unwrap()
}

fn seal(spine: &Spine<Plain>, time: u64, keys: impl Iterator<Item = u64>) -> Batch<Plain> {
    let (mut columns, mut batcher) = (Columns::new(), spine.batcher().unwrap());
    keys.for_each(|key| columns.push(&key, &!key, &time, &1));
    batcher.push(&columns).unwrap();
    batcher.seal(&[time + 1]).unwrap()
}

fn publish(runtime: &Runtime, spine: &Spine<Plain>) -> u64 {
    runtime.publish(&[(&spine.snapshot().unwrap()).into()], b"blob").unwrap()
}

/// Publication `n` has the keys below `100 * n`.
fn add_rounds(runtime: &Runtime, spine: &Spine<Plain>, times: Range<u64>) {
    let mut hold = spine.hold("test").unwrap();
    for time in times {
        spine.insert(&seal(spine, time, 100 * time..100 * (time + 1))).unwrap();
        hold.advance(&[time + 1], &[time + 1]).unwrap();
        spine.compact().unwrap();
        assert_eq!(publish(runtime, spine), time + 1);
    }
}

fn assert_keys(runtime: &Runtime, keys: Range<u64>) {
    let mut cursor = rows(runtime).snapshot().unwrap().cursor(&Query::default()).unwrap();
    let mut found = Vec::new();
    while !cursor.read().unwrap().is_empty() {
        found.extend(cursor.lent().iter().map(|(key, val, _, diff)| (key, val, diff)));
    }
    assert_eq!(found, Vec::from_iter(keys.map(|key| (key, !key, 1))));
}

fn kept(runtime: &Runtime) -> Vec<u64> {
    runtime.publications().unwrap().iter().map(|publication| publication.id).collect()
}

#[test]
fn a_backup_restores_what_was_kept_when_it_was_taken() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    let runtime = at(path("store")).keep_publications(1).open().unwrap();
    let spine = rows(&runtime);
    add_rounds(&runtime, &spine, 0..2);
    let linked = runtime.backup(path("backup"), &Default::default()).unwrap();
    assert!(linked.files > 0 && linked.bytes > linked.files);
    assert_eq!((linked.publication, linked.copied_files, linked.copied_bytes), (2, 0, 0));
    add_rounds(&runtime, &spine, 2..5);

    let copy = BackupOptions { always_copy: true, ..Default::default() };
    let copied = keel::restore(path("backup"), path("all"), &copy).unwrap();
    assert_eq!((copied.copied_files, copied.copied_bytes), (linked.files, linked.bytes));
    let restored = at(path("all")).open().unwrap();
    assert_eq!((restored.recovered().unwrap(), kept(&restored)), ((2, &b"blob"[..]), vec![1, 2]));
    assert_keys(&restored, 0..200);

    let first = BackupOptions { publication: Some(1), ..Default::default() };
    assert_eq!(keel::restore(path("backup"), path("first"), &first).unwrap().publication, 1);
    assert_keys(&at(path("first")).open().unwrap(), 0..100);
}

#[test]
fn a_backup_that_cannot_be_made_is_an_error() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    let runtime = at(path("store")).open().unwrap();
    let refusal = |name, publication| {
        let options = BackupOptions { publication, ..Default::default() };
        runtime.backup(path(name), &options).unwrap_err().kind()
    };
    assert_eq!(refusal("backup", None), ErrorKind::NotFound);
    add_rounds(&runtime, &rows(&runtime), 0..1);
    assert_eq!(refusal("backup", Some(7)), ErrorKind::NotFound);
    assert_eq!(refusal("a\0b", None), ErrorKind::Argument);

    runtime.backup(path("backup"), &Default::default()).unwrap();
    assert_eq!(refusal("backup", None), ErrorKind::Argument);
    let error = keel::restore(path("absent"), path("new"), &Default::default()).unwrap_err();
    assert!(error.to_string().contains("absent"), "{error}");
    assert!(!path("absent").exists() && !path("new").exists());
}

#[test]
fn a_reader_keeps_its_publication_beside_the_writer() {
    let store = tempfile::tempdir().unwrap();
    let writer = at(&store).open().unwrap();
    let spine = rows(&writer);
    add_rounds(&writer, &spine, 0..1);
    assert_eq!(at(&store).open().err().unwrap().kind(), ErrorKind::Locked);
    let reader = at(&store).read_only().open().unwrap();
    add_rounds(&writer, &spine, 1..3);
    assert_eq!((kept(&reader), kept(&writer)), (vec![1], vec![3]));
    assert_keys(&reader, 0..100);
    assert_keys(&at(&store).read_only().open().unwrap(), 0..300);

    let seen = rows(&reader);
    assert_eq!(seen.insert(&seal(&seen, 1, 0..1)).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(reader.publish(&[], b"").unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn parts_that_threads_wrote_become_one_batch() {
    let store = tempfile::tempdir().unwrap();
    let runtime = at(&store).open().unwrap();
    let spine = rows(&runtime);
    let write = |first| runtime.write_batch(&seal(&spine, 0, (first..9000).step_by(3))).unwrap();
    let parts = thread::scope(|scope| {
        [0, 1, 2].map(|first| scope.spawn(move || write(first))).map(|part| part.join().unwrap())
    });
    let batch = Batch::combine(&parts).unwrap();
    assert_eq!(batch.count(), 9000);
    assert!(batch.info().file_bytes > 0);
    spine.insert(&batch).unwrap();
    publish(&runtime, &spine);

    let apart = [batch, seal(&spine, 1, 0..1)];
    assert_eq!(Batch::combine(&apart).err().unwrap().kind(), ErrorKind::Frontier);
    drop((parts, apart, spine, runtime));
    assert_keys(&at(&store).open().unwrap(), 0..9000);
}
