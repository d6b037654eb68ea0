//! Files read back as they were written, and no damage goes unnoticed.

use std::{fs, io};

use hlox_ir::{BinaryOp, Builder, Literal, Location, Module, Op};
use hlox_store::{Container, Error, Format, SharedBytes, Writer, write_atomically};

const FORMAT: Format = Format { magic: *b"\x89TESTS\r\n", version: 2, noun: "test file" };

fn open(bytes: &[u8]) -> Result<Container, Error> {
    Container::open(FORMAT, &SharedBytes::copy_of(bytes).unwrap())
}

#[test]
fn any_changed_or_missing_byte_is_noticed() {
    let mut writer = Writer::new(FORMAT);
    writer.add("word", "one");
    writer.add("word", "two");
    let bytes = writer.to_bytes();
    let file = open(&bytes).unwrap();
    assert!(file.sections("word").map(|word| &**word).eq([b"one", b"two"]));
    assert!(file.sections("word").all(|word| word.as_ptr().addr() % 64 == 0));
    for position in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[position] ^= 0x10;
        assert!(open(&changed).is_err() && open(&bytes[..position]).is_err(), "byte {position}");
    }
}

#[test]
fn earlier_versions_open_and_later_ones_say_so() {
    let of_version = |version| open(&Writer::new(Format { version, ..FORMAT }).to_bytes());
    assert_eq!(of_version(1).unwrap().version(), 1);
    assert!(matches!(of_version(3), Err(Error::TooNew { found: 3, known: 2, .. })));
}

#[test]
fn a_module_keeps_its_locations_and_stores_a_constant_once() {
    let table = Literal::from_slice(&[10_000], &(0..10_000).collect::<Vec<i32>>());
    let mut builder = Builder::new([]);
    builder.location = Location::new("a \"quoted\" ü.py".into(), 7, 3);
    let constant = builder.add(Op::Constant(table.clone()), &[]).unwrap()[0];
    let sum = builder.add(Op::Binary(BinaryOp::Add), &[constant, constant]).unwrap();
    let module = Module { name: "m".into(), main: builder.finish(&sum), donations: Vec::new() };

    let mut writer = Writer::new(FORMAT);
    writer.module("module", &module).unwrap();
    assert_eq!(writer.constant(SharedBytes::new(table.bytes().to_vec())), 0);
    let bytes = writer.to_bytes();
    assert!(bytes.len() < 41_000);
    let read = open(&bytes).unwrap().module("module").unwrap();
    assert_eq!(read.main, module.main);
    assert!(read.main.nodes().iter().all(|node| node.location.to_string() == "a \"quoted\" ü.py:7:3"));
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    write_atomically(&path, |file| file.write_all(b"old")).unwrap();
    let failed =
        write_atomically(&path, |file| file.write_all(&[0; 1 << 16]).and(Err(io::Error::other("full"))));
    assert!(failed.is_err());
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
